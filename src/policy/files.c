#include "policy/files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/io.h"
#include "base/path.h"
#include "base/units.h"
#include "policy/document.h"

enum {
    /* Opening a FIFO must not wait for a writer. */
    UNASKED_FLAGS = O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK
};

static int refuse_unreadable(const char *path, int code, struct error *err)
{
    if (code == -EFBIG)
        return error_set(err, code, "the policy %s is larger than %s", path,
                         units_size(DOCUMENT_MAX_BYTES).text);
    int r = error_code(err, code, "read the policy %s", path);
    error_hint(err, "nothing runs without it: check the path and its permissions");
    return r;
}

static int refuse_irregular(const char *path, struct error *err)
{
    int r = error_set(err, EINVAL, "the policy %s is not a regular file", path);
    error_hint(err, "replace it with one, or remove it");
    return r;
}

static int read_regular(int fd, const char *path, struct buf *bytes, struct error *err)
{
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0)
        return refuse_unreadable(path, errno, err);
    if (!S_ISREG(st.st_mode))
        return refuse_irregular(path, err);
    int r = fd_read_all(fd, DOCUMENT_MAX_BYTES, bytes);
    return r < 0 ? refuse_unreadable(path, r, err) : 1;
}

int files_read_optional(const char *path, struct buf *bytes, struct error *err)
{
    /* A dangling link is a policy that can't be read, not the lack of one. */
    struct stat st;
    if (lstat(path, &st) < 0 && (errno == ENOENT || errno == ENOTDIR))
        return 0;
    auto_close int fd = open(path, UNASKED_FLAGS);
    return read_regular(fd, path, bytes, err);
}

int files_read_hostile(const char *path, struct buf *bytes, struct error *err)
{
    auto_close int fd = open(path, UNASKED_FLAGS | O_NOFOLLOW);
    if (fd < 0 && errno == ENOENT)
        return 0;
    if (fd < 0 && (errno == ELOOP || errno == ENXIO))
        return refuse_irregular(path, err);
    return read_regular(fd, path, bytes, err);
}

int files_read_named(const char *path, struct buf *bytes, char **ret_folder, struct error *err)
{
    auto_close int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0)
        return refuse_unreadable(path, errno, err);
    int r = fd_read_all(fd, DOCUMENT_MAX_BYTES, bytes);
    if (r < 0)
        return refuse_unreadable(path, r, err);
    auto_free char *parent = path_parent(path);
    *ret_folder = xstrdup(*parent && S_ISREG(st.st_mode) ? parent : ".");
    return 0;
}

bool files_are_same(const char *named, const char *path)
{
    struct stat entry;
    struct stat st;
    if (lstat(path, &entry) < 0)
        return false;
    return (lstat(named, &st) == 0 && st.st_dev == entry.st_dev && st.st_ino == entry.st_ino) ||
           (stat(named, &st) == 0 && st.st_dev == entry.st_dev && st.st_ino == entry.st_ino);
}
