/* glob.h - path patterns as git reads them.
 *
 * `*`, `?` and `[...]` stay within one component, a whole component of two stars spans any
 * number, and a backslash quotes. Time is at most pattern length times path length, whatever
 * either holds. */
#pragma once

#include <stdbool.h>

bool glob_match(const char *pattern, const char *path);
/* Whether the pattern matches `path` or a folder above it. */
bool glob_covers(const char *pattern, const char *path);
/* Whether the pattern could match something beneath the folder `path`. */
bool glob_reaches_beneath(const char *pattern, const char *path);
