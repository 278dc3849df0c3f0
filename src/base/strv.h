/* strv.h - a list of owned strings. Start from `{ 0 }`. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/cleanup.h"

struct strv {
    char **items; /* NULL-terminated once anything was added */
    size_t count;
};

#define auto_strv auto_cleanup(strv_done)

void strv_done(struct strv *list);
void strv_add(struct strv *list, const char *text);
/* Takes over a heap string. */
void strv_add_owned(struct strv *list, char *text);
void strv_extend(struct strv *list, const struct strv *more);
/* Adds the non-empty pieces of `text` that any byte of `separators` divides. */
void strv_split(struct strv *list, const char *text, const char *separators);
bool strv_contains(const struct strv *list, const char *text);
void strv_sort(struct strv *list);
/* A NULL-terminated view for exec; never NULL itself. */
const char *const *strv_array(const struct strv *list);

/* For lists of NAME=VALUE: replaces an entry of the same name, or adds one. */
void strv_set_variable(struct strv *list, const char *assignment);
const char *strv_get_variable(const struct strv *list, const char *name);
