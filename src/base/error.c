#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append(char *text, size_t size, const char *tail)
{
    size_t used = strlen(text);
    snprintf(text + used, size - used, ": %.*s", (int)(size - used), tail);
}

void error_format(struct error *err, int code, int describe, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(err->text, sizeof(err->text), format, args);
    va_end(args);
    if (describe)
        append(err->text, sizeof(err->text), strerror(code));
    err->code = code;
    err->hint[0] = '\0';
    if (code == ENOSPC || code == EDQUOT)
        error_hint(err, "free some disk space ('redil ls' shows what 'redil purge' can remove), "
                        "or point REDIL_HOME at another disk");
}

void error_prefix(struct error *err, const char *format, ...)
{
    char cause[sizeof(err->text)];
    memcpy(cause, err->text, sizeof(cause));
    va_list args;
    va_start(args, format);
    vsnprintf(err->text, sizeof(err->text), format, args);
    va_end(args);
    append(err->text, sizeof(err->text), cause);
}

void error_hint(struct error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(err->hint, sizeof(err->hint), format, args);
    va_end(args);
}
