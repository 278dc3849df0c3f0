/* object.h - names for content, computed as git computes them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A workspace uses its repository's hash, so that its ids and patches fit that repository. */
enum object_hash {
    OBJECT_SHA1,
    OBJECT_SHA256,
};

enum {
    OBJECT_ID_MAX_BYTES = 32
};

struct object_id {
    uint8_t bytes[OBJECT_ID_MAX_BYTES]; /* zero after the hash's length */
};

struct object_hex {
    char text[2 * OBJECT_ID_MAX_BYTES + 1];
};

enum {
    MODE_ABSENT = 0,
    MODE_FOLDER = 040000,
    MODE_FILE = 0100644,
    MODE_EXECUTABLE = 0100755,
    MODE_LINK = 0120000,
};

/* One state of one path. All zero when the path is absent. */
struct file_version {
    uint32_t mode;
    struct object_id id;
};

bool file_version_equal(const struct file_version *a, const struct file_version *b);

struct object_hex object_id_to_hex(enum object_hash hash, const struct object_id *id);
/* Reads exactly the hash's digits from the start of `hex`. */
bool object_id_from_hex(enum object_hash hash, const char *hex, struct object_id *ret_id);

struct object_id object_hash_data(enum object_hash hash, const char *type, const void *data,
                                  size_t len);
/* The blob id of a regular file, read from its start, and copied to `copy_fd` unless that is
 * negative. -ESTALE if its size changed meanwhile. */
int object_hash_file(enum object_hash hash, int fd, int copy_fd, struct object_id *ret_id);
