/* Any bytes as git's export of an agent's commits. What is accepted names only paths that a patch
 * may, has all its content, and has no header that could end early in the stream for host git. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "base/error.h"
#include "base/io.h"
#include "base/path.h"
#include "base/tree.h"
#include "fuzz.h"
#include "review/blobs.h"
#include "review/changelist.h"
#include "review/export.h"

static void check_commit(const struct review *review, const struct commit *commit)
{
    if (strchr(commit->author, '\n') || strchr(commit->committer, '\n') ||
        (commit->encoding && strchr(commit->encoding, '\n')))
        abort();
    for (size_t i = 0; i < commit->changes.count; i++) {
        const struct change *change = &commit->changes.items[i];
        struct error err;
        auto_close int fd = blob_open(review, &change->after.id, &err);
        if (!path_is_patchable(change->path) || (change->after.mode && fd < 0))
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char top[] = "/dev/shm/redil-fuzz-XXXXXX";
    auto_close int top_fd = mkdtemp(top) ? open(top, O_PATH | O_CLOEXEC) : -EBADF;
    auto_close int fd = memfd_create("export", MFD_CLOEXEC);
    if (mkdir_parents(top_fd, REVIEW_SCRATCH, 0700) < 0 || fd_write_all(fd, data, size) < 0)
        abort();
    const struct review review = { .path = top, .fd = top_fd };
    auto_history struct history history = { 0 };
    struct error err;
    int r = export_parse(&review, fd, &history, &err);
    for (size_t i = 0; r == 0 && i < history.count; i++)
        check_commit(&review, &history.commits[i]);
    tree_remove(AT_FDCWD, top);
    return 0;
}
