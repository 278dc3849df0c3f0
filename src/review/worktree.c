#include "review/worktree.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/io.h"
#include "base/path.h"
#include "base/tree.h"
#include "review/blobs.h"

/* The type bits of what is there: 0 for nothing, or -errno. */
static int type_at(int dir_fd, const char *path)
{
    auto_close int fd = open_beneath(dir_fd, path, O_PATH | O_NOFOLLOW, 0);
    if (fd < 0)
        return fd == -ENOENT || fd == -ENOTDIR || fd == -ELOOP ? 0 : fd;
    struct stat st;
    return fstat(fd, &st) < 0 ? -errno : (int)(st.st_mode & S_IFMT);
}

int worktree_read_version(enum object_hash hash, int dir_fd, const char *path,
                          struct file_version *ret_version)
{
    *ret_version = (struct file_version){ 0 };
    int type = type_at(dir_fd, path);
    if (type != S_IFREG && type != S_IFLNK)
        return MIN_OF(type, 0);
    int flags = type == S_IFLNK ? O_PATH | O_NOFOLLOW : O_RDONLY | O_NONBLOCK;
    auto_close int fd = open_beneath(dir_fd, path, flags, 0);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0)
        return fd < 0 ? fd : -errno;
    if (type == S_IFREG) {
        ret_version->mode = st.st_mode & S_IXUSR ? MODE_EXECUTABLE : MODE_FILE;
        return object_hash_file(hash, fd, -EBADF, &ret_version->id);
    }
    auto_free char *target = NULL;
    int r = link_read_at(fd, "", &target);
    if (r == 0)
        *ret_version = (struct file_version){ MODE_LINK, object_hash_data(hash, "blob", target,
                                                                          strlen(target)) };
    return r;
}

static int read_present(const struct review *review, int checkout_fd, struct step *step,
                        struct error *err)
{
    const struct change *change = step->incoming;
    int r = worktree_read_version(review->hash, checkout_fd, change->path, &step->present);
    if (r < 0)
        return error_code(err, r, "read '%s' in the checkout", change->path);
    if (!step->present.mode || step->present.mode == MODE_LINK ||
        file_version_equal(&step->present, &change->before) ||
        file_version_equal(&step->present, &change->after))
        return 0;
    auto_close int fd = open_beneath(checkout_fd, change->path, O_RDONLY | O_NONBLOCK, 0);
    return fd < 0 ? error_code(err, fd, "read '%s' in the checkout", change->path)
                  : blob_add(review, fd, &step->present.id, err);
}

int worktree_find_leftover(int dir_fd, const char *path, const struct merge *merge,
                           char **ret_leftover)
{
    auto_strv struct strv names = { 0 };
    auto_close int fd = open_beneath(dir_fd, path, O_PATH | O_DIRECTORY, 0);
    int r = fd < 0 ? fd : dir_list_at(fd, ".", &names);
    fd_close(&fd);
    for (size_t i = 0; r == 0 && i < names.count; i++) {
        auto_free char *child = path_join(path, names.items[i]);
        if (type_at(dir_fd, child) == S_IFDIR) {
            r = worktree_find_leftover(dir_fd, child, merge, ret_leftover);
        } else if (!merge || !merge_removes(merge, child)) {
            *ret_leftover = take_ptr(&child);
            r = 1;
        }
    }
    return r;
}

/* For a path that gains a file. Returns as worktree_find_leftover does. */
static int find_obstacle(int checkout_fd, const struct merge *merge, const char *path,
                         char **ret_obstacle)
{
    for (const char *end = strchrnul(path, '/');; end = strchrnul(end + 1, '/')) {
        auto_free char *prefix = xstrndup(path, (size_t)(end - path));
        int type = type_at(checkout_fd, prefix);
        if (type <= 0 || merge_removes(merge, prefix))
            return MIN_OF(type, 0);
        if (type != S_IFDIR) {
            *ret_obstacle = take_ptr(&prefix);
            return 1;
        }
        if (!*end)
            return worktree_find_leftover(checkout_fd, path, merge, ret_obstacle);
    }
}

/* Returns 1 if a file now stays that was to go, since it may be in the way of an earlier step. */
static int block_steps(int checkout_fd, struct merge *merge, struct error *err)
{
    bool keeps_more = false;
    for (size_t i = 0; i < merge->count; i++) {
        struct step *step = &merge->steps[i];
        if (step->present.mode || !step->result.mode)
            continue;
        auto_free char *obstacle = NULL;
        int r = find_obstacle(checkout_fd, merge, step->incoming->path, &obstacle);
        if (r < 0)
            return error_code(err, r, "look for room for '%s' in the checkout",
                              step->incoming->path);
        if (obstacle)
            step_block(step, obstacle);
        keeps_more |= obstacle && step->renamed_from;
    }
    return keeps_more;
}

/* No rename leads there from the stage. */
static int refuse_mounted(int checkout_fd, const char *path, struct error *err)
{
    auto_close int fd = open_resolved(checkout_fd, path, O_PATH | O_NOFOLLOW, 0,
                                      RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
    if (fd != -EXDEV)
        return 0;
    int r = error_set(
        err, EXDEV, "'%s' is on a mount below the checkout, where an apply can't be all or nothing",
        path);
    error_hint(err, "name only the other paths to apply, and take this one with 'redil cp'");
    return r;
}

int worktree_plan(const struct review *review, int checkout_fd, struct merge *merge,
                  struct error *err)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < merge->count; i++)
        r = read_present(review, checkout_fd, &merge->steps[i], err);
    if (r < 0 || (r = merge_resolve(review, merge, err)) < 0)
        return r;
    do
        r = block_steps(checkout_fd, merge, err);
    while (r > 0);
    for (size_t i = 0; r == 0 && i < merge->count; i++)
        if (step_writes(&merge->steps[i]))
            r = refuse_mounted(checkout_fd, merge->steps[i].incoming->path, err);
    return r;
}
