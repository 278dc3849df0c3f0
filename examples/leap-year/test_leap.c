#include <stdio.h>

#include "leap.h"

static int check(int year, bool expected)
{
    bool passed = is_leap_year(year) == expected;
    printf("%s: %d is %sa leap year\n", passed ? "ok" : "FAILED", year, expected ? "" : "not ");
    return !passed;
}

int main(void)
{
    int failures = check(2024, true);
    failures += check(2023, false);
    failures += check(1900, false);
    failures += check(2000, true);
    return failures != 0;
}
