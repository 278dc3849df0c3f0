#include "keeper/glance.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/tree.h"

enum {
    ENTRIES_MAX = 128,
    /* File times advance by the kernel's tick, or on some file systems by whole seconds. */
    TICK_MS = 20,
    COARSE_TICK_MS = 2000,
};

struct glance {
    struct buf seen;
    size_t count;
    uint64_t now_ms;
};

static bool see_folder(struct glance *glance, int dir_fd, const char *name, bool is_top);

static bool see(struct glance *glance, int dir_fd, const char *name)
{
    struct stat st;
    if (++glance->count > ENTRIES_MAX || fstatat(dir_fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    uint64_t changed_ms =
        (uint64_t)st.st_ctim.tv_sec * 1000 + (uint64_t)st.st_ctim.tv_nsec / 1000000;
    if (changed_ms + (st.st_ctim.tv_nsec ? TICK_MS : COARSE_TICK_MS) > glance->now_ms)
        return false;
    /* The workload can set every time but this one. */
    buf_printf(&glance->seen, "%s/%ju %jd.%ld %jd %o/", name, (uintmax_t)st.st_ino,
               (intmax_t)st.st_ctim.tv_sec, st.st_ctim.tv_nsec, (intmax_t)st.st_size, st.st_mode);
    return !S_ISDIR(st.st_mode) || see_folder(glance, dir_fd, name, false);
}

static bool see_folder(struct glance *glance, int dir_fd, const char *name, bool is_top)
{
    auto_dir DIR *dir = dir_open_at(dir_fd, name);
    for (struct dirent *entry; dir && (entry = dir_next(dir));)
        if (!(is_top && strcmp(entry->d_name, ".git") == 0) &&
            !see(glance, dirfd(dir), entry->d_name))
            return false;
    buf_add_char(&glance->seen, '/');
    return dir && errno == 0;
}

struct digest glance_take(const struct keeper *keeper)
{
    struct glance glance = { .now_ms = clock_wall_ms() };
    /* The record changes when `sync` brings a new base. */
    bool is_whole = keeper->box.meta.has_workspace && see(&glance, keeper->box.fd, BOX_WORKSPACE) &&
                    see_folder(&glance, AT_FDCWD, keeper->workspace.upper, true);
    struct digest digest = is_whole ? digest_of_str(buf_str(&glance.seen)) : (struct digest){ "" };
    buf_done(&glance.seen);
    return digest;
}
