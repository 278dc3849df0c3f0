/* error.h - a failure's cause and the next step, gathered on the way up and printed once.
 *
 * The macros evaluate to a negative errno, so `return error_set(...)` reports and fails. */
#pragma once

#include <errno.h>

/* Exit statuses of our own programs; a command's own status passes through. */
enum {
    STATUS_NO = 1,
    STATUS_TIMEOUT = 124,
    STATUS_FAILED = 125,
    STATUS_NOT_EXECUTABLE = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNAL_BASE = 128,
};

/* Plain bytes, so it can cross a pipe whole. Texts may quote agent-made names: whoever prints
 * one escapes it. */
struct error {
    int code;
    char text[1536];
    char hint[512];
};

/* `describe` appends strerror(code). */
__attribute__((format(printf, 4, 5))) void error_format(struct error *err, int code, int describe,
                                                        const char *format, ...);
__attribute__((format(printf, 2, 3))) void error_prefix(struct error *err, const char *format, ...);
/* Sets what the user should do next. Call it after error_set or error_errno. */
__attribute__((format(printf, 2, 3))) void error_hint(struct error *err, const char *format, ...);

static inline int error_negative(int code)
{
    return code < 0 ? code : code > 0 ? -code : -EIO;
}

#define ERROR_RAISE_(err, code, describe, ...)                                                     \
    ({                                                                                             \
        int raised_ = error_negative(code);                                                        \
        error_format(err, -raised_, describe, __VA_ARGS__);                                        \
        raised_ < 0 ? raised_ : -EIO;                                                              \
    })

/* The text alone. `code` may have either sign. */
#define error_set(err, code, ...) ERROR_RAISE_(err, code, 0, __VA_ARGS__)
/* The text, then the description of `code`. */
#define error_code(err, code, ...) ERROR_RAISE_(err, code, 1, __VA_ARGS__)
/* The text, then the description of errno. */
#define error_errno(err, ...) ERROR_RAISE_(err, errno, 1, __VA_ARGS__)
/* Puts what the caller was attempting in front of the text, and passes `result` on. */
#define error_wrap(err, result, ...) (error_prefix(err, __VA_ARGS__), (result))
