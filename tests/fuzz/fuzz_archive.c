/* Any bytes as a stream of files from a sandbox. Nothing may appear beside the destination, and a
 * stream that is refused must leave that empty. */
#include <fcntl.h>
#include <sys/mman.h>

#include "base/error.h"
#include "base/io.h"
#include "base/path.h"
#include "base/tree.h"
#include "fuzz.h"
#include "wire/archive.h"

static size_t count_names(int dir_fd, const char *name)
{
    auto_strv struct strv names = { 0 };
    dir_list_at(dir_fd, name, &names);
    return names.count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char top[] = "/dev/shm/redil-fuzz-XXXXXX";
    auto_close int top_fd = mkdtemp(top) ? open(top, O_PATH | O_CLOEXEC) : -EBADF;
    auto_close int root_fd = mkdir_beneath(top_fd, "root", 0700);
    auto_close int fd = memfd_create("stream", MFD_CLOEXEC);
    if (root_fd < 0 || fd_write_all(fd, data, size) < 0 || lseek(fd, 0, SEEK_SET) < 0)
        abort();
    struct error err;
    int r = archive_extract(fd, root_fd, &(struct archive_rules){ 0 }, &err);
    if (count_names(top_fd, ".") != 1 || (r < 0 && count_names(top_fd, "root") != 0))
        abort();
    tree_remove(AT_FDCWD, top);
    return 0;
}
