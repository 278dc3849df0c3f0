#include "base/strv.h"

#include <string.h>

void strv_done(struct strv *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strv){ 0 };
}

void strv_add_owned(struct strv *list, char *text)
{
    list->items = array_grow(list->items, list->count + 1, sizeof(char *));
    list->items[list->count++] = text;
}

void strv_add(struct strv *list, const char *text)
{
    strv_add_owned(list, xstrdup(text));
}

void strv_extend(struct strv *list, const struct strv *more)
{
    for (size_t i = 0; i < more->count; i++)
        strv_add(list, more->items[i]);
}

void strv_split(struct strv *list, const char *text, const char *separators)
{
    while (*(text += strspn(text, separators))) {
        size_t len = strcspn(text, separators);
        strv_add_owned(list, xstrndup(text, len));
        text += len;
    }
}

bool strv_contains(const struct strv *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i], text) == 0)
            return true;
    return false;
}

static int compare_strings(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void strv_sort(struct strv *list)
{
    if (list->count)
        qsort(list->items, list->count, sizeof(char *), compare_strings);
}

const char *const *strv_array(const struct strv *list)
{
    static const char *const empty[] = { NULL };
    return list->items ? (const char *const *)list->items : empty;
}

static char **find_variable(const struct strv *list, const char *name, size_t len)
{
    for (size_t i = 0; i < list->count; i++)
        if (strncmp(list->items[i], name, len) == 0 && list->items[i][len] == '=')
            return &list->items[i];
    return NULL;
}

void strv_set_variable(struct strv *list, const char *assignment)
{
    char *copy = xstrdup(assignment);
    char **slot = find_variable(list, copy, strcspn(copy, "="));
    if (!slot) {
        strv_add_owned(list, copy);
        return;
    }
    free(*slot);
    *slot = copy;
}

const char *strv_get_variable(const struct strv *list, const char *name)
{
    size_t len = strlen(name);
    char **slot = find_variable(list, name, len);
    return slot ? *slot + len + 1 : NULL;
}
