#pragma once

#include <stdbool.h>

/* In the Gregorian calendar. */
bool is_leap_year(int year);
