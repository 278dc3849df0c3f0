#include "review/flush.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/path.h"

enum {
    SINGLE_SYNCS_MAX = 64
};

int flush_file(struct flush *flush, int fd)
{
    return ++flush->count <= SINGLE_SYNCS_MAX && fsync(fd) < 0 ? -errno : 0;
}

int flush_finish(const struct flush *flush, int dir_fd, const char *folder)
{
    auto_close int fd = open_beneath(dir_fd, folder, O_RDONLY | O_DIRECTORY, 0);
    if (fd < 0)
        return fd;
    return (flush->count > SINGLE_SYNCS_MAX ? syncfs(fd) : fsync(fd)) < 0 ? -errno : 0;
}
