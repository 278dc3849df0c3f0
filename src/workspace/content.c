#include "workspace/content.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/xattr.h>

#include "base/error.h"
#include "base/io.h"
#include "base/path.h"

int content_open(int dir_fd, const char *path, struct stat *ret_stat)
{
    auto_close int fd = open_beneath(dir_fd, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
    struct stat st;
    if (fd < 0)
        return fd == -ENXIO ? -EINVAL : fd;
    if (fstat(fd, &st) < 0)
        return error_negative(errno);
    if (!S_ISREG(st.st_mode))
        return -EINVAL;
    if (ret_stat)
        *ret_stat = st;
    return take_fd(&fd);
}

int content_open_bytes(const void *data, size_t len)
{
    auto_close int fd = memfd_create("bytes", MFD_CLOEXEC);
    int r = fd < 0 ? -errno : fd_write_all(fd, data, len);
    if (r < 0)
        return r;
    lseek(fd, 0, SEEK_SET);
    return take_fd(&fd);
}

int content_open_either(int root_fd, const char *path)
{
    int file_fd = content_open(root_fd, path, NULL);
    if (file_fd != -ELOOP)
        return file_fd;
    auto_close int link_fd = open_beneath(root_fd, path, O_PATH | O_NOFOLLOW, 0);
    auto_free char *target = NULL;
    int r = link_fd < 0 ? link_fd : link_read_at(link_fd, "", &target);
    return r < 0 ? r : content_open_bytes(target, strlen(target));
}

int content_hash(enum object_hash hash, int dir_fd, const char *name, mode_t st_mode, uint64_t size,
                 struct object_id *ret_id)
{
    if (!S_ISLNK(st_mode)) {
        struct stat st = { 0 };
        auto_close int fd = content_open(dir_fd, name, &st);
        return fd < 0 ? fd
                      : object_hash_start(hash, fd, -EBADF, MIN_OF(size, (uint64_t)st.st_size),
                                          ret_id);
    }
    auto_free char *target = NULL;
    int r = link_read_at(dir_fd, name, &target);
    if (r == 0)
        *ret_id = object_hash_data(hash, "blob", target, strlen(target));
    return r;
}

bool content_has_vanished(int result)
{
    return result == -ENOENT || result == -ENOTDIR || result == -ELOOP || result == -EINVAL;
}

mode_t content_stored_mode(mode_t st_mode)
{
    return (st_mode & (S_IFMT | 0777)) | (S_ISDIR(st_mode) ? 0700 : 0400);
}

int content_refuse_unreadable(const char *path, struct error *err)
{
    int r = error_code(err, EACCES, "read '%s' in the checkout", path);
    error_hint(err, "make it readable, or add it to 'hide' in the policy (or, if git doesn't "
                    "track it, to .gitignore)");
    return r;
}

int content_is_opaque(int folder_fd)
{
    char value;
    ssize_t len = fgetxattr(folder_fd, "user.overlay.opaque", &value, 1);
    if (len < 0)
        return errno == ENODATA || errno == EOPNOTSUPP || errno == ERANGE ? 0 : -errno;
    return len == 1 && value == 'y';
}
