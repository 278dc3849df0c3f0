/* archive_format.h - an archive is records: this header, the path, then `size` bytes. It is never
 * stored, so it has no version of its own. */
#pragma once

#include <stdint.h>

enum record_kind {
    RECORD_FOLDER = 'd',
    RECORD_FILE = 'f',
    RECORD_LINK = 'l',
    RECORD_REMOVAL = 'r',
    RECORD_EXPECT_CONTENT = 'c',
    RECORD_EXPECT_NOTHING = 'n',
    RECORD_END = 'e',
};

struct record_header {
    uint16_t kind;
    uint16_t mode;
    uint32_t path_len;
    uint64_t size;
};

/* Copies exactly `size` bytes; -ENODATA if there are fewer. */
int archive_copy(int from_fd, int to_fd, uint64_t size);
