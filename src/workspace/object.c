#include "workspace/object.h"

#include <nettle/sha1.h>
#include <nettle/sha2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"

enum {
    CHUNK_BYTES = 64 * 1024
};

struct hasher {
    enum object_hash hash;
    union {
        struct sha1_ctx sha1;
        struct sha256_ctx sha256;
    };
};

static void hasher_init(struct hasher *hasher, enum object_hash hash)
{
    hasher->hash = hash;
    if (hash == OBJECT_SHA1)
        sha1_init(&hasher->sha1);
    else
        sha256_init(&hasher->sha256);
}

static void hasher_add(struct hasher *hasher, const void *data, size_t len)
{
    if (len && hasher->hash == OBJECT_SHA1)
        sha1_update(&hasher->sha1, len, data);
    else if (len)
        sha256_update(&hasher->sha256, len, data);
}

static void hasher_add_header(struct hasher *hasher, const char *type, uint64_t len)
{
    char header[64];
    snprintf(header, sizeof(header), "%s %llu", type, (unsigned long long)len);
    hasher_add(hasher, header, strlen(header) + 1);
}

static struct object_id hasher_finish(struct hasher *hasher)
{
    struct object_id id = { 0 };
    if (hasher->hash == OBJECT_SHA1)
        sha1_digest(&hasher->sha1, SHA1_DIGEST_SIZE, id.bytes);
    else
        sha256_digest(&hasher->sha256, SHA256_DIGEST_SIZE, id.bytes);
    return id;
}

size_t object_id_len(enum object_hash hash)
{
    return hash == OBJECT_SHA1 ? SHA1_DIGEST_SIZE : SHA256_DIGEST_SIZE;
}

const char *object_hash_name(enum object_hash hash)
{
    return hash == OBJECT_SHA1 ? "sha1" : "sha256";
}

enum object_hash object_hash_named(const char *name)
{
    return strcmp(name, "sha256") == 0 ? OBJECT_SHA256 : OBJECT_SHA1;
}

bool object_id_equal(const struct object_id *a, const struct object_id *b)
{
    return memcmp(a->bytes, b->bytes, sizeof(a->bytes)) == 0;
}

bool file_version_equal(const struct file_version *a, const struct file_version *b)
{
    return a->mode == b->mode && object_id_equal(&a->id, &b->id);
}

uint32_t object_mode_of(uint32_t st_mode)
{
    if (S_ISREG(st_mode))
        return st_mode & S_IXUSR ? MODE_EXECUTABLE : MODE_FILE;
    return S_ISLNK(st_mode) ? MODE_LINK : S_ISDIR(st_mode) ? MODE_FOLDER : MODE_ABSENT;
}

struct object_hex object_id_to_hex(enum object_hash hash, const struct object_id *id)
{
    struct object_hex hex;
    text_hex(id->bytes, object_id_len(hash), hex.text);
    return hex;
}

bool object_id_from_hex(enum object_hash hash, const char *hex, struct object_id *ret_id)
{
    struct object_id id = { 0 };
    size_t len = object_id_len(hash);
    if (strnlen(hex, 2 * len) < 2 * len || !text_unhex(hex, len, id.bytes))
        return false;
    *ret_id = id;
    return true;
}

struct object_id object_hash_data(enum object_hash hash, const char *type, const void *data,
                                  size_t len)
{
    struct hasher hasher;
    hasher_init(&hasher, hash);
    if (type)
        hasher_add_header(&hasher, type, len);
    hasher_add(&hasher, data, len);
    return hasher_finish(&hasher);
}

int object_hash_start(enum object_hash hash, int fd, int copy_fd, uint64_t len,
                      struct object_id *ret_id)
{
    struct hasher hasher;
    hasher_init(&hasher, hash);
    hasher_add_header(&hasher, "blob", len);
    for (uint64_t offset = 0; offset < len;) {
        char chunk[CHUNK_BYTES];
        ssize_t got = pread(fd, chunk, MIN_OF(sizeof(chunk), len - offset), (off_t)offset);
        if (got <= 0)
            return got < 0 ? -errno : -ESTALE;
        offset += (size_t)got;
        hasher_add(&hasher, chunk, (size_t)got);
        int r = copy_fd < 0 ? 0 : fd_write_all(copy_fd, chunk, (size_t)got);
        if (r < 0)
            return r;
    }
    *ret_id = hasher_finish(&hasher);
    return 0;
}

int object_hash_file(enum object_hash hash, int fd, int copy_fd, struct object_id *ret_id)
{
    struct stat st;
    if (fstat(fd, &st) < 0)
        return -errno;
    if (!S_ISREG(st.st_mode))
        return -EINVAL;
    int r = object_hash_start(hash, fd, copy_fd, (uint64_t)st.st_size, ret_id);
    return r == 0 && pread(fd, &(char){ 0 }, 1, st.st_size) != 0 ? -ESTALE : r;
}

void object_tree_add(struct buf *tree, enum object_hash hash, const char *name, size_t name_len,
                     const struct file_version *version)
{
    size_t digits = version->mode == MODE_FOLDER ? 5 : 6;
    size_t id_len = object_id_len(hash);
    size_t len = digits + 1 + name_len + 1 + id_len;
    char *out = buf_reserve(tree, len);
    for (size_t i = 0; i < digits; i++)
        out[i] = (char)('0' + (version->mode >> 3 * (digits - 1 - i) & 7));
    out[digits] = ' ';
    *(char *)mempcpy(out + digits + 1, name, name_len) = '\0';
    memcpy(out + len - id_len, version->id.bytes, id_len);
    buf_commit(tree, len);
}

int object_compare_names(const char *a, bool a_is_folder, const char *b, bool b_is_folder)
{
    while (*a && *a == *b) {
        a++;
        b++;
    }
    int left = *a ? (unsigned char)*a : a_is_folder ? '/' : 0;
    int right = *b ? (unsigned char)*b : b_is_folder ? '/' : 0;
    return left - right;
}
