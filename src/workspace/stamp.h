/* stamp.h - stat data that shows a file or folder to be unchanged without reading it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/buf.h"

#define NS_PER_SECOND INT64_C(1000000000)

/* Stored as it is in memory. */
struct stamp {
    uint64_t size, inode;
    int64_t mtime_ns;
    int64_t ctime_ns; /* 0: it proves nothing */
};

/* Take this before reading what will be stamped. */
int64_t stamp_now(void);
/* A file can change twice within one tick of the file system's clock and keep its times, so the
 * stamp of one that changed around `started_ns`, or later, proves nothing. */
struct stamp stamp_of(const struct stat *st, int64_t started_ns);
/* The same by name, following links. A missing file has a stamp too. */
struct stamp stamp_of_path(int dir_fd, const char *path, int64_t started_ns);
bool stamp_holds(const struct stamp *earlier, const struct stamp *now);

/* A list of paths and their stamps, which says whether something cached is still right. */
void stamps_add(struct buf *list, const char *path, struct stamp stamp);
/* `file` holds such a list, whose relative paths start at `dir_fd`. */
bool stamps_hold(const char *file, int dir_fd);
