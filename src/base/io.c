#include "base/io.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/syscall.h>

enum {
    IO_CHUNK_BYTES = 64 * 1024
};

int fd_write_all(int fd, const void *data, size_t len)
{
    const char *next = data;
    while (len > 0) {
        ssize_t written = write(fd, next, len);
        if (written >= 0) {
            next += written;
            len -= (size_t)written;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1);
        } else if (errno != EINTR) {
            return -errno;
        }
    }
    return 0;
}

ssize_t fd_read_full(int fd, void *data, size_t len)
{
    size_t done = 0;
    while (done < len) {
        ssize_t got = read(fd, (char *)data + done, len - done);
        if (got == 0)
            break;
        if (got > 0)
            done += (size_t)got;
        else if (errno != EINTR)
            return -errno;
    }
    return (ssize_t)done;
}

int fd_read_all(int fd, size_t max_len, struct buf *out)
{
    size_t total = 0;
    for (;;) {
        size_t want = MAX_OF(total, 4000);
        ssize_t got = fd_read_full(fd, buf_reserve(out, want), want);
        buf_commit(out, got < 0 ? 0 : (size_t)got);
        if (got < 0)
            return (int)got;
        total += (size_t)got;
        if (total > max_len)
            return -EFBIG;
        if ((size_t)got < want)
            return 0;
    }
}

int fd_copy(int from_fd, int to_fd)
{
    ssize_t got;
    while ((got = copy_file_range(from_fd, NULL, to_fd, NULL, 1U << 30, 0)) > 0)
        continue;
    if (got == 0)
        return 0;
    /* The kernel refuses pipes and many pairs of file systems; a real fault shows again below. */
    char chunk[IO_CHUNK_BYTES];
    while ((got = fd_read_full(from_fd, chunk, sizeof(chunk))) > 0) {
        int r = fd_write_all(to_fd, chunk, (size_t)got);
        if (r < 0)
            return r;
    }
    return (int)got;
}

int fd_set_nonblocking(int fd)
{
    int flags = fcntl(fd, F_GETFL);
    return flags < 0 || fcntl(fd, F_SETFL, flags | O_NONBLOCK) < 0 ? -errno : 0;
}

static void close_between(unsigned first, unsigned last)
{
    if (syscall(SYS_close_range, first, last, 0) == 0)
        return;
    /* An outer filter may refuse close_range, and a descriptor left open is a hole. */
    long limit = sysconf(_SC_OPEN_MAX);
    for (long fd = first; fd <= last && fd < limit; fd++)
        close((int)fd);
}

void fd_close_others(const int *keep, size_t count)
{
    unsigned first = 3;
    for (;;) {
        unsigned next = UINT_MAX;
        for (size_t i = 0; i < count; i++)
            if (keep[i] >= (int)first && (unsigned)keep[i] < next)
                next = (unsigned)keep[i];
        if (next > first)
            close_between(first, next - 1);
        if (next == UINT_MAX)
            return;
        first = next + 1;
    }
}

int fd_lock(int fd, int operation)
{
    while (flock(fd, operation) < 0)
        if (errno != EINTR)
            return -errno;
    return 0;
}

int file_read_at(int dir_fd, const char *path, size_t max_len, struct buf *out)
{
    auto_close int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return fd < 0 ? -errno : fd_read_all(fd, max_len, out);
}

int file_write_at(int dir_fd, const char *path, mode_t mode, const void *data, size_t len)
{
    auto_close int fd = openat(dir_fd, path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);
    return fd < 0 ? -errno : fd_write_all(fd, data, len);
}

int file_set_at(int dir_fd, const char *path, const char *text)
{
    auto_close int fd = openat(dir_fd, path, O_WRONLY | O_CLOEXEC);
    return fd < 0 ? -errno : fd_write_all(fd, text, strlen(text));
}

static int sync_folder(int dir_fd)
{
    auto_close int fd = openat(dir_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 || fsync(fd) < 0 ? -errno : 0;
}

int file_replace_at(int dir_fd, const char *name, const void *data, size_t len, bool durable)
{
    auto_free char *draft = xasprintf("%s.%d.new", name, (int)getpid());
    auto_close int fd = openat(dir_fd, draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    int r = fd_write_all(fd, data, len);
    if (r == 0 && durable && fsync(fd) < 0)
        r = -errno;
    if (r == 0 && renameat(dir_fd, draft, dir_fd, name) < 0)
        r = -errno;
    if (r < 0) {
        unlinkat(dir_fd, draft, 0);
        return r;
    }
    return durable ? sync_folder(dir_fd) : 0;
}

int link_read_at(int dir_fd, const char *path, char **ret_target)
{
    char target[PATH_MAX];
    ssize_t len = readlinkat(dir_fd, path, target, sizeof(target));
    if (len < 0)
        return errno > 0 ? -errno : -EIO;
    if ((size_t)len == sizeof(target))
        return -ENAMETOOLONG;
    *ret_target = xstrndup(target, (size_t)len);
    return 0;
}
