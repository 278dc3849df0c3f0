#include "leap.h"

bool is_leap_year(int year)
{
    return year % 4 == 0;
}
