/* io.h - whole reads and writes. These return -errno; the caller knows what to call the file. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "base/buf.h"

/* Also waits out a descriptor that someone else made non-blocking. */
int fd_write_all(int fd, const void *data, size_t len);
/* Returns the count, which is less than `len` only at the end of the file. */
ssize_t fd_read_full(int fd, void *data, size_t len);
/* Appends all that is left to `out`; -EFBIG if that is more than `max_len`. */
int fd_read_all(int fd, size_t max_len, struct buf *out);
/* Copies all that is left; shares blocks where the file system can. */
int fd_copy(int from_fd, int to_fd);
int fd_set_nonblocking(int fd);
/* Closes every descriptor above 2 but those listed. */
void fd_close_others(const int *keep, size_t count);
/* flock(2), retried after a signal. */
int fd_lock(int fd, int operation);

/* These follow links, so they are for our own files and the user's, never the agent's. */
int file_read_at(int dir_fd, const char *path, size_t max_len, struct buf *out);
/* Creates or truncates. */
int file_write_at(int dir_fd, const char *path, mode_t mode, const void *data, size_t len);
/* Writes to a file that exists, such as a kernel's control file. */
int file_set_at(int dir_fd, const char *path, const char *text);
/* Readers see the old content or the new. With `durable`, so they do after a power cut. */
int file_replace_at(int dir_fd, const char *name, const void *data, size_t len, bool durable);
/* The caller frees *ret_target. */
int link_read_at(int dir_fd, const char *path, char **ret_target);
