#include "base/cleanup.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"

static void *or_die(void *pointer)
{
    if (!pointer) {
        fputs("redil: out of memory\n", stderr);
        _exit(STATUS_FAILED);
    }
    return pointer;
}

void *xcalloc(size_t count, size_t size)
{
    return or_die(calloc(count ? count : 1, size ? size : 1));
}

void *xreallocarray(void *old, size_t count, size_t size)
{
    return or_die(reallocarray(old, count ? count : 1, size ? size : 1));
}

char *xstrdup(const char *text)
{
    return or_die(strdup(text));
}

char *xstrndup(const char *text, size_t len)
{
    return or_die(strndup(text, len));
}

char *xasprintf(const char *format, ...)
{
    char *text = NULL;
    va_list args;
    va_start(args, format);
    int len = vasprintf(&text, format, args);
    va_end(args);
    return or_die(len < 0 ? NULL : text);
}

void *array_grow(void *items, size_t count, size_t size)
{
    if (!items || (count & (count - 1)) == 0)
        items = xreallocarray(items, count ? count * 2 : 1, size);
    memset((char *)items + count * size, 0, size);
    return items;
}
