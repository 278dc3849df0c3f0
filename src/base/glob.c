#include "base/glob.h"

#include <ctype.h>
#include <string.h>

#include "base/cleanup.h"

static const struct {
    const char *name;
    int (*test)(int);
} classes[] = {
    { "[:alnum:]", isalnum }, { "[:alpha:]", isalpha }, { "[:blank:]", isblank },
    { "[:cntrl:]", iscntrl }, { "[:digit:]", isdigit }, { "[:graph:]", isgraph },
    { "[:lower:]", islower }, { "[:print:]", isprint }, { "[:punct:]", ispunct },
    { "[:space:]", isspace }, { "[:upper:]", isupper }, { "[:xdigit:]", isxdigit },
};

static unsigned char take_literal(const char **pattern)
{
    if ((*pattern)[0] == '\\' && (*pattern)[1])
        ++*pattern;
    return (unsigned char)*(*pattern)++;
}

static bool take_class(const char **pattern, unsigned char byte, bool *found)
{
    for (size_t i = 0; **pattern == '[' && i < ARRAY_LEN(classes); i++) {
        size_t len = strlen(classes[i].name);
        if (strncmp(*pattern, classes[i].name, len) == 0) {
            *pattern += len;
            *found |= classes[i].test(byte) != 0;
            return true;
        }
    }
    return false;
}

/* Returns the pattern after the set if `byte` is in it. An unclosed set matches nothing. */
static const char *match_set(const char *pattern, unsigned char byte)
{
    bool negated = *pattern == '!' || *pattern == '^';
    bool found = false;
    pattern += negated;
    do {
        if (!*pattern)
            return NULL;
        if (take_class(&pattern, byte, &found))
            continue;
        unsigned char low = take_literal(&pattern);
        found |= byte == low;
        if (pattern[0] == '-' && pattern[1] && pattern[1] != ']') {
            pattern++;
            unsigned char high = take_literal(&pattern);
            found |= byte >= low && byte <= high;
        }
    } while (*pattern != ']');
    return found != negated ? pattern + 1 : NULL;
}

static bool at_separator(const char *text)
{
    return *text == '/' || *text == '\0';
}

static const char *match_byte(const char *pattern, unsigned char byte)
{
    if (at_separator(pattern) || (pattern[0] == '\\' && !pattern[1]))
        return NULL;
    if (*pattern == '?')
        return pattern + 1;
    if (*pattern == '[')
        return match_set(pattern + 1, byte);
    return take_literal(&pattern) == byte ? pattern : NULL;
}

/* Returns the end of the pattern's first component if it matches the path's first. Only the
 * latest star is ever retried, which is enough and keeps the time bounded. */
static const char *match_component(const char *pattern, const char *name)
{
    const char *star_pattern = NULL;
    const char *star_name = NULL;
    for (;;) {
        if (*pattern == '*') {
            star_pattern = ++pattern;
            star_name = name;
            continue;
        }
        if (at_separator(name))
            return at_separator(pattern) ? pattern : NULL;
        pattern = match_byte(pattern, (unsigned char)*name++);
        if (pattern)
            continue;
        if (!star_pattern)
            return NULL;
        pattern = star_pattern;
        name = ++star_name;
    }
}

static bool spans_folders(const char *pattern)
{
    size_t stars = strspn(pattern, "*");
    return stars >= 2 && at_separator(pattern + stars);
}

static const char *next_component(const char *text)
{
    text = strchrnul(text, '/');
    return text + (*text == '/');
}

static bool match_path(const char *pattern, const char *path, bool or_above)
{
    const char *span_pattern = NULL;
    const char *span_path = NULL;
    while (*path) {
        if (spans_folders(pattern)) {
            span_pattern = pattern = next_component(pattern);
            span_path = path;
            if (!*pattern)
                return true;
            continue;
        }
        const char *end = *pattern ? match_component(pattern, path) : NULL;
        if (end) {
            pattern = next_component(end);
            path = next_component(path);
            if (!*pattern && or_above)
                return true;
        } else if (span_pattern) {
            pattern = span_pattern;
            path = span_path = next_component(span_path);
        } else {
            return false;
        }
    }
    return !*pattern;
}

bool glob_match(const char *pattern, const char *path)
{
    return match_path(pattern, path, false);
}

bool glob_covers(const char *pattern, const char *path)
{
    return match_path(pattern, path, true);
}

bool glob_reaches_beneath(const char *pattern, const char *path)
{
    for (; *path && *pattern; path = next_component(path)) {
        if (spans_folders(pattern))
            return true;
        const char *end = match_component(pattern, path);
        if (!end)
            return false;
        pattern = next_component(end);
    }
    return *pattern != '\0';
}
