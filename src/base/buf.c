#include "base/buf.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void buf_done(struct buf *buf)
{
    free(buf->data);
    *buf = (struct buf){ 0 };
}

char *buf_reserve(struct buf *buf, size_t len)
{
    if (!buf->data || buf->capacity - buf->len <= len) {
        buf->capacity = MAX_OF(buf->len + len + 64, buf->capacity * 2);
        buf->data = xreallocarray(buf->data, buf->capacity, 1);
        buf->data[buf->len] = '\0';
    }
    return buf->data + buf->len;
}

void buf_commit(struct buf *buf, size_t len)
{
    buf->len += len;
    buf->data[buf->len] = '\0';
}

void buf_add(struct buf *buf, const void *data, size_t len)
{
    char *end = buf_reserve(buf, len);
    if (len)
        memcpy(end, data, len);
    buf_commit(buf, len);
}

void buf_add_str(struct buf *buf, const char *text)
{
    buf_add(buf, text, strlen(text));
}

void buf_add_char(struct buf *buf, char byte)
{
    buf_add(buf, &byte, 1);
}

void buf_printf(struct buf *buf, const char *format, ...)
{
    size_t room = 128;
    for (;;) {
        va_list args;
        va_start(args, format);
        int len = vsnprintf(buf_reserve(buf, room), room + 1, format, args);
        va_end(args);
        if (len < 0 || (size_t)len <= room) {
            buf_commit(buf, len < 0 ? 0 : (size_t)len);
            return;
        }
        room = (size_t)len;
    }
}

void buf_truncate(struct buf *buf, size_t len)
{
    if (len < buf->len) {
        buf->len = len;
        buf->data[len] = '\0';
    }
}

void buf_drop_front(struct buf *buf, size_t len)
{
    if (len == 0)
        return;
    memmove(buf->data, buf->data + len, buf->len - len);
    buf_truncate(buf, buf->len - len);
}

void buf_trim_end(struct buf *buf)
{
    while (buf->len && isspace((unsigned char)buf->data[buf->len - 1]))
        buf_truncate(buf, buf->len - 1);
}

char *buf_take(struct buf *buf)
{
    char *data = buf->data ? buf->data : xstrdup("");
    *buf = (struct buf){ 0 };
    return data;
}
