/* units.h - sizes, times and counts as people write them. Results fit in 62 bits. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct error;

/* "512M", "2G", "2GiB", "1.5g" (powers of 1024), or a number of bytes. */
int units_parse_size(const char *text, uint64_t *ret_bytes, struct error *err);
/* "500ms", "30s", "15m", "2h", "7d". A bare number other than 0 is refused as ambiguous. */
int units_parse_time(const char *text, uint64_t *ret_ms, struct error *err);
int units_parse_count(const char *text, uint64_t *ret_count, struct error *err);
/* "2" or "0.5", in thousandths. */
int units_parse_fraction(const char *text, uint64_t *ret_thousandths, struct error *err);

struct units_text {
    char text[32];
};

/* The shortest spelling that parses back to the same value. */
struct units_text units_size(uint64_t bytes);
struct units_text units_time(uint64_t ms);
struct units_text units_fraction(uint64_t thousandths);
/* Rounded to one decimal of the largest unit, for messages. */
struct units_text units_size_about(uint64_t bytes);
struct units_text units_time_about(uint64_t ms);
