#include "review/filters.h"

#include <fcntl.h>
#include <nettle/sha2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/digest.h"
#include "base/error.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "review/blobs.h"
#include "review/changelist.h"
#include "workspace/git.h"

#define POINTER_START "version https://git-lfs.github.com/spec/v1\n"

enum {
    POINTER_MAX_BYTES = 1024
};

int filters_find_lfs(const struct review *review, const struct strv *paths, struct strv *lfs_paths,
                     struct error *err)
{
    auto_buf struct buf question = { 0 };
    auto_buf struct buf answer = { 0 };
    for (size_t i = 0; i < paths->count; i++)
        buf_add(&question, paths->items[i], strlen(paths->items[i]) + 1);
    struct git_call call = { review->workspace.checkout,
                             GIT_ARGS("check-attr", "-z", "--stdin", "filter"), .input = &question,
                             .output = &answer };
    int r = git_run(&call, err);
    for (size_t at = 0; r == 0 && at < answer.len;) {
        const char *fields[3]; /* path, attribute, value */
        for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
            fields[i] = at < answer.len ? answer.data + at : "";
            at += strlen(fields[i]) + 1;
        }
        if (strcmp(fields[2], "lfs") == 0) {
            strv_add(lfs_paths, fields[0]);
        } else if (strcmp(fields[2], "unspecified") != 0 && strcmp(fields[2], "unset") != 0) {
            r = error_set(err, ENOTSUP,
                          "git stores '%s' through the filter '%s', which redil "
                          "doesn't run",
                          fields[0], fields[2]);
            error_hint(err, "apply without --branch, and commit the result yourself");
        }
    }
    return r;
}

/* Returns 0 for content that LFS stores as it is: a pointer, or nothing. Else 1, or -errno. */
static int digest_content(int fd, struct digest *ret_digest, uint64_t *ret_size)
{
    struct sha256_ctx context;
    sha256_init(&context);
    char chunk[64 * 1024];
    *ret_size = 0;
    for (ssize_t len; (len = fd_read_full(fd, chunk, sizeof(chunk))) != 0;) {
        if (len < 0)
            return (int)len;
        if (*ret_size == 0 && len <= POINTER_MAX_BYTES && (size_t)len >= strlen(POINTER_START) &&
            memcmp(chunk, POINTER_START, strlen(POINTER_START)) == 0)
            return 0;
        sha256_update(&context, (size_t)len, (const uint8_t *)chunk);
        *ret_size += (uint64_t)len;
    }
    uint8_t bytes[SHA256_DIGEST_SIZE];
    sha256_digest(&context, sizeof(bytes), bytes);
    text_hex(bytes, sizeof(bytes), ret_digest->hex);
    return *ret_size > 0;
}

/* What root adds to another user's repository is theirs. */
static int adopt(int fd, const struct stat *owner)
{
    return geteuid() == 0 && fchownat(fd, "", owner->st_uid, owner->st_gid, AT_EMPTY_PATH) < 0
               ? -errno
               : 0;
}

static int store_object(const char *git_folder, const char *hex, int content_fd)
{
    auto_close int fd = open(git_folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct stat owner;
    if (fd < 0 || fstat(fd, &owner) < 0)
        return -errno;
    const char *folders[] = { "lfs", "objects", (char[]){ hex[0], hex[1], 0 },
                              (char[]){ hex[2], hex[3], 0 } };
    for (size_t i = 0; i < ARRAY_LEN(folders); i++) {
        auto_close int parent_fd = take_fd(&fd);
        bool is_new = mkdirat(parent_fd, folders[i], 0777) == 0;
        fd = open_resolved(parent_fd, folders[i], O_PATH | O_DIRECTORY, 0, 0);
        int r = fd < 0 ? fd : is_new ? adopt(fd, &owner) : 0;
        if (r < 0)
            return r;
    }
    if (faccessat(fd, hex, F_OK, 0) == 0)
        return 0;
    auto_free char *draft = xasprintf("redil-%s", digest_random(DIGEST_HEX_LEN / 4).hex);
    auto_close int object_fd = open_beneath(fd, draft, O_WRONLY | O_CREAT | O_EXCL, 0666);
    lseek(content_fd, 0, SEEK_SET);
    int r = object_fd < 0 ? object_fd : fd_copy(content_fd, object_fd);
    if (r == 0 && (r = adopt(object_fd, &owner)) == 0 &&
        (fsync(object_fd) < 0 || renameat(fd, draft, fd, hex) < 0))
        r = -errno;
    if (r < 0)
        unlinkat(fd, draft, 0);
    return r;
}

static int replace_with_pointer(const struct review *review, struct change *change,
                                struct error *err)
{
    const char *checkout = review->workspace.checkout;
    auto_close int fd = blob_open(review, &change->after.id, err);
    if (fd < 0)
        return fd;
    struct digest digest;
    uint64_t size;
    int r = digest_content(fd, &digest, &size);
    if (r <= 0)
        return r < 0 ? error_code(err, r, "read the copy of '%s'", change->path) : 0;
    auto_free char *common = NULL;
    if ((r = git_ask(checkout, GIT_ARGS("rev-parse", "--git-common-dir"), &common, err)) < 0)
        return r;
    auto_free char *git_folder = path_join(common[0] == '/' ? "" : checkout, common);
    mode_t mask = umask(review->user_umask);
    r = store_object(git_folder, digest.hex, fd);
    umask(mask);
    if (r < 0)
        return error_code(err, r, "add '%s' to the LFS store in '%s'", change->path, git_folder);
    auto_free char *pointer =
        xasprintf(POINTER_START "oid sha256:%s\nsize %ju\n", digest.hex, (uintmax_t)size);
    return blob_add_data(review, pointer, strlen(pointer), &change->after.id, err);
}

int filters_store_lfs(const struct review *review, const struct strv *lfs_paths,
                      struct changes *changes, struct error *err)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < changes->count; i++) {
        struct change *change = &changes->items[i];
        if (mode_is_regular(change->after.mode) && strv_contains(lfs_paths, change->path))
            r = replace_with_pointer(review, change, err);
    }
    return r;
}
