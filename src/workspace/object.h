/* object.h - names for content, computed as git computes them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buf.h"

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
    MODE_SUBMODULE = 0160000, /* only in git's own trees and indexes, never in a base */
};

/* One state of one path. All zero when the path is absent. */
struct file_version {
    uint32_t mode;
    struct object_id id;
};

bool file_version_equal(const struct file_version *a, const struct file_version *b);
bool object_id_equal(const struct object_id *a, const struct object_id *b);
/* Git's mode for a file of this st_mode; MODE_ABSENT for a kind that git can't hold. */
uint32_t object_mode_of(uint32_t st_mode);

size_t object_id_len(enum object_hash hash);
/* "sha1" or "sha256", as git spells them. */
const char *object_hash_name(enum object_hash hash);
enum object_hash object_hash_named(const char *name);

struct object_hex object_id_to_hex(enum object_hash hash, const struct object_id *id);
/* Reads exactly the hash's digits from the start of `hex`. */
bool object_id_from_hex(enum object_hash hash, const char *hex, struct object_id *ret_id);

/* With a NULL `type`, the bare hash of the bytes. */
struct object_id object_hash_data(enum object_hash hash, const char *type, const void *data,
                                  size_t len);
/* The blob id of a regular file, read from its start, and copied to `copy_fd` unless that is
 * negative. -ESTALE if its size changed meanwhile. */
int object_hash_file(enum object_hash hash, int fd, int copy_fd, struct object_id *ret_id);

/* The same for its first `len` bytes, whatever follows them. */
int object_hash_start(enum object_hash hash, int fd, int copy_fd, uint64_t len,
                      struct object_id *ret_id);

/* Appends an entry to the body of a tree, whose entries go in object_compare_names order. */
void object_tree_add(struct buf *tree, enum object_hash hash, const char *name, size_t name_len,
                     const struct file_version *version);
int object_compare_names(const char *a, bool a_is_folder, const char *b, bool b_is_folder);
