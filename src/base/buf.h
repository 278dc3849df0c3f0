/* buf.h - a growing run of bytes. Start from `{ 0 }`. A NUL always follows the last byte. */
#pragma once

#include <stddef.h>

#include "base/cleanup.h"

struct buf {
    char *data; /* NULL until something is added */
    size_t len;
    size_t capacity;
};

#define auto_buf auto_cleanup(buf_done)

void buf_done(struct buf *buf);
/* Gives room for `len` more bytes; buf_commit then counts those that were filled. */
char *buf_reserve(struct buf *buf, size_t len);
void buf_commit(struct buf *buf, size_t len);
void buf_add(struct buf *buf, const void *data, size_t len);
void buf_add_str(struct buf *buf, const char *text);
void buf_add_char(struct buf *buf, char byte);
__attribute__((format(printf, 2, 3))) void buf_printf(struct buf *buf, const char *format, ...);
void buf_truncate(struct buf *buf, size_t len);
void buf_drop_front(struct buf *buf, size_t len);
/* Removes white space from the end. */
void buf_trim_end(struct buf *buf);
/* The caller owns the result, which is never NULL. Leaves the buffer empty. */
char *buf_take(struct buf *buf);

static inline const char *buf_str(const struct buf *buf)
{
    return buf->data ? buf->data : "";
}
