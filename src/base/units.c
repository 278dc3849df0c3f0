#include "base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"

#define LARGEST_VALUE (UINT64_C(1) << 62)

struct unit {
    const char *suffix;
    uint64_t scale;
};

/* Largest first; each list ends with a NULL suffix. */
static const struct unit sizes[] = {
    { "T", UINT64_C(1) << 40 }, { "G", 1 << 30 }, { "M", 1 << 20 },
    { "K", 1 << 10 },           { "", 1 },        { NULL, 0 },
};
static const struct unit times[] = {
    { "d", 86400000 }, { "h", 3600000 }, { "m", 60000 }, { "s", 1000 }, { "ms", 1 }, { NULL, 0 },
};

static const char *number_end(const char *text)
{
    const char *end = text + strspn(text, "0123456789");
    if (end > text && end[0] == '.' && isdigit((unsigned char)end[1]))
        end += 1 + strspn(end + 1, "0123456789");
    return end;
}

static int scale_number(const char *text, uint64_t scale, uint64_t *ret_value, struct error *err)
{
    unsigned __int128 value = 0;
    uint64_t divisor = 1;
    bool past_point = false;
    for (const char *digit = text, *end = number_end(text); digit < end; digit++) {
        if (*digit == '.') {
            past_point = true;
        } else if (divisor < 1000000) {
            value = value * 10 + (unsigned)(*digit - '0');
            divisor *= past_point ? 10 : 1;
        }
        if (value > LARGEST_VALUE)
            return error_set(err, ERANGE, "'%s' is too large", text);
    }
    value = value * scale / divisor;
    if (value > LARGEST_VALUE)
        return error_set(err, ERANGE, "'%s' is too large", text);
    *ret_value = (uint64_t)value;
    return 0;
}

static const char *suffix_of(const char *text)
{
    const char *end = number_end(text);
    return end == text ? NULL : end + (end[0] == ' ' && end[1]);
}

int units_parse_size(const char *text, uint64_t *ret_bytes, struct error *err)
{
    const char *suffix = suffix_of(text);
    for (const struct unit *unit = sizes; suffix && unit->suffix; unit++) {
        size_t len = strlen(unit->suffix);
        if (strncasecmp(suffix, unit->suffix, len) != 0)
            continue;
        const char *rest = suffix + len;
        if (!*rest || strcasecmp(rest, "B") == 0 || (len && strcasecmp(rest, "iB") == 0))
            return scale_number(text, unit->scale, ret_bytes, err);
    }
    return error_set(err, EINVAL, "'%s' is not a size such as 512M or 2G", text);
}

int units_parse_time(const char *text, uint64_t *ret_ms, struct error *err)
{
    const char *suffix = suffix_of(text);
    for (const struct unit *unit = times; suffix && unit->suffix; unit++)
        if (strcmp(suffix, unit->suffix) == 0 || strcmp(text, "0") == 0)
            return scale_number(text, unit->scale, ret_ms, err);
    return error_set(err, EINVAL, "'%s' is not a time such as 500ms, 30s, 15m, 2h or 7d", text);
}

int units_parse_count(const char *text, uint64_t *ret_count, struct error *err)
{
    if (!*text || text[strspn(text, "0123456789")])
        return error_set(err, EINVAL, "'%s' is not a whole number", text);
    return scale_number(text, 1, ret_count, err);
}

int units_parse_fraction(const char *text, uint64_t *ret_thousandths, struct error *err)
{
    if (!*text || *number_end(text))
        return error_set(err, EINVAL, "'%s' is not a number such as 2 or 0.5", text);
    return scale_number(text, 1000, ret_thousandths, err);
}

static struct units_text spell(uint64_t value, const struct unit *unit, bool exact)
{
    while (unit->scale > 1 && (value < unit->scale || (exact && value % unit->scale)))
        unit++;
    struct units_text out;
    if (value % unit->scale)
        snprintf(out.text, sizeof(out.text), "%.1f%s", (double)value / (double)unit->scale,
                 unit->suffix);
    else
        snprintf(out.text, sizeof(out.text), "%" PRIu64 "%s", value / unit->scale, unit->suffix);
    return out;
}

struct units_text units_size(uint64_t bytes)
{
    return spell(bytes, sizes, true);
}

struct units_text units_time(uint64_t ms)
{
    return spell(ms, times, true);
}

struct units_text units_size_about(uint64_t bytes)
{
    return spell(bytes, sizes, false);
}

struct units_text units_time_about(uint64_t ms)
{
    return spell(ms, times, false);
}

struct units_text units_fraction(uint64_t thousandths)
{
    struct units_text out;
    snprintf(out.text, sizeof(out.text), "%.15g", (double)thousandths / 1000);
    return out;
}
