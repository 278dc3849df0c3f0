/* lines.h - read a file by lines, through stdio. */
#pragma once

#include <fcntl.h>
#include <stdio.h>

#include "base/cleanup.h"

#define auto_stream auto_cleanup(stream_close)

static inline void stream_close(FILE **stream)
{
    if (*stream)
        fclose(*stream);
    *stream = NULL;
}

/* Reads `fd`, which stays the caller's, from its start. NULL sets errno. */
static inline FILE *stream_from_start(int fd)
{
    auto_close int own_fd = lseek(fd, 0, SEEK_SET) < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
    FILE *stream = own_fd < 0 ? NULL : fdopen(own_fd, "r");
    if (stream)
        take_fd(&own_fd);
    return stream;
}
