#include "workspace/stamp.h"

#include <fcntl.h>
#include <string.h>
#include <time.h>

#include "base/io.h"

enum {
    FINE_TICK_NS = 10 * 1000 * 1000,
    COARSE_TICK_S = 2,
    LIST_MAX_BYTES = 1 << 30,
};

static int64_t nanoseconds(struct timespec time)
{
    /* Whoever sets a time may choose one that doesn't fit. */
    int64_t limit = INT64_MAX / NS_PER_SECOND - 1;
    return MAX_OF(MIN_OF(time.tv_sec, limit), -limit) * NS_PER_SECOND + time.tv_nsec;
}

int64_t stamp_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return nanoseconds(now);
}

struct stamp stamp_of(const struct stat *st, int64_t started_ns)
{
    struct stamp stamp = { (uint64_t)st->st_size, st->st_ino, nanoseconds(st->st_mtim),
                           nanoseconds(st->st_ctim) };
    int64_t tick_ns = st->st_ctim.tv_nsec ? FINE_TICK_NS : COARSE_TICK_S * NS_PER_SECOND;
    if (stamp.ctime_ns >= started_ns - tick_ns)
        stamp.ctime_ns = 0;
    return stamp;
}

struct stamp stamp_of_path(int dir_fd, const char *path, int64_t started_ns)
{
    struct stat st;
    if (fstatat(dir_fd, path, &st, 0) < 0)
        return (struct stamp){ .ctime_ns = -errno };
    /* Settings are often switched off by naming /dev/null, whose times mean nothing. */
    return S_ISCHR(st.st_mode) ? (struct stamp){ .ctime_ns = -ENODEV } : stamp_of(&st, started_ns);
}

bool stamp_holds(const struct stamp *earlier, const struct stamp *now)
{
    return earlier->ctime_ns != 0 && memcmp(earlier, now, sizeof(*now)) == 0;
}

void stamps_add(struct buf *list, const char *path, struct stamp stamp)
{
    buf_add(list, &stamp, sizeof(stamp));
    buf_add(list, path, strlen(path) + 1);
}

bool stamps_hold(const char *file, int dir_fd)
{
    auto_buf struct buf list = { 0 };
    if (file_read_at(AT_FDCWD, file, LIST_MAX_BYTES, &list) < 0)
        return false;
    size_t offset = 0;
    while (offset + sizeof(struct stamp) < list.len) {
        struct stamp earlier;
        memcpy(&earlier, list.data + offset, sizeof(earlier));
        const char *path = list.data + offset + sizeof(earlier);
        struct stamp now = stamp_of_path(dir_fd, path, INT64_MAX);
        if (!stamp_holds(&earlier, &now))
            return false;
        offset += sizeof(earlier) + strlen(path) + 1;
    }
    return offset == list.len;
}
