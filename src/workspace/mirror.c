#include "workspace/mirror.h"

#include <fcntl.h>

#include "base/error.h"
#include "base/io.h"
#include "base/path.h"
#include "base/tree.h"
#include "workspace/content.h"
#include "workspace/ignore.h"
#include "workspace/manifest.h"

static int give(const struct owner *owner, int dir_fd, const char *path)
{
    int flags = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH;
    return owner->is_other && fchownat(dir_fd, path, owner->user, owner->group, flags) < 0 ? -errno
                                                                                           : 0;
}

int owner_make_folder(const struct owner *owner, int dir_fd, const char *path, mode_t mode)
{
    return mkdirat(dir_fd, path, mode) < 0 ? -errno : give(owner, dir_fd, path);
}

int owner_create_file(const struct owner *owner, int dir_fd, const char *path, mode_t mode)
{
    auto_close int fd = openat(dir_fd, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    int r = fd < 0 ? error_negative(errno) : give(owner, fd, "");
    return r < 0 ? r : take_fd(&fd);
}

bool mirror_may_link(const struct stat *st)
{
    return st->st_uid == geteuid() && st->st_gid == getegid();
}

int mirror_copy_file(int from_fd, int to_fd, const char *name, mode_t mode,
                     const struct owner *owner)
{
    struct stat st;
    auto_close int source_fd = content_open(from_fd, name, &st);
    if (source_fd < 0)
        return source_fd;
    auto_close int fd = owner_create_file(owner, to_fd, name, mode);
    int r = fd < 0 ? fd : fd_copy(source_fd, fd);
    if (r == 0 && futimens(fd, (struct timespec[]){ st.st_atim, st.st_mtim }) < 0)
        return -errno;
    return r;
}

static int copy_link(int from_fd, int to_fd, const char *name, const struct stat *st,
                     const struct owner *owner)
{
    auto_free char *target = NULL;
    int r = link_read_at(from_fd, name, &target);
    if (r < 0)
        return r;
    struct timespec times[] = { st->st_atim, st->st_mtim };
    if (symlinkat(target, to_fd, name) < 0 ||
        utimensat(to_fd, name, times, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    return give(owner, to_fd, name);
}

/* Makes way for an entry of a higher layer. Only two folders merge. */
static int clear_place(int to_fd, const char *name, const struct stat *st)
{
    struct stat lower;
    if (fstatat(to_fd, name, &lower, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : -errno;
    if (S_ISDIR(lower.st_mode) && S_ISDIR(st->st_mode))
        return fchmodat(to_fd, name, st->st_mode & 0777, 0) < 0 ? -errno : 0;
    return tree_remove(to_fd, name);
}

static int copy_entry(const struct mirror *mirror, int from_fd, int to_fd, const char *name,
                      const struct stat *st)
{
    mode_t mode = content_stored_mode(st->st_mode) & 0777;
    int r = mirror->is_layer ? clear_place(to_fd, name, st) : 0;
    if (r < 0)
        return r;
    if (S_ISREG(st->st_mode))
        return mirror_copy_file(from_fd, to_fd, name, mode, &mirror->owner);
    if (S_ISLNK(st->st_mode))
        return copy_link(from_fd, to_fd, name, st, &mirror->owner);
    r = S_ISDIR(st->st_mode) ? owner_make_folder(&mirror->owner, to_fd, name, mode) : 0;
    return r == -EEXIST ? 0 : r;
}

static int fail_or_pass(const struct mirror *mirror, int r, const char *path, struct error *err)
{
    bool passes = !mirror->is_layer && (r == -EACCES || content_has_vanished(r));
    return r >= 0 || passes ? 0 : error_code(err, r, "copy '%s' to the state folder", path);
}

static int mirror_entry(const struct mirror *mirror, int from_fd, int to_fd, const char *path,
                        int depth, struct error *err);

static int mirror_children(const struct mirror *mirror, int from_fd, int to_fd, const char *path,
                           int depth, struct error *err)
{
    const char *name = *path ? path_name(path) : ".";
    auto_strv struct strv names = { 0 };
    auto_close int source_fd = open_beneath(from_fd, name, O_PATH | O_DIRECTORY, 0);
    auto_close int copy_fd = open_beneath(to_fd, name, O_PATH | O_DIRECTORY, 0);
    int r = depth > WORKSPACE_DEPTH_MAX ? -ENAMETOOLONG : MIN_OF(source_fd, copy_fd);
    if (r < 0 || (r = dir_list_at(source_fd, ".", &names)) < 0)
        return fail_or_pass(mirror, r, path, err);
    for (size_t i = 0; r == 0 && i < names.count; i++) {
        auto_free char *child = path_join(path, names.items[i]);
        r = mirror_entry(mirror, source_fd, copy_fd, child, depth + 1, err);
    }
    return r;
}

static int mirror_entry(const struct mirror *mirror, int from_fd, int to_fd, const char *path,
                        int depth, struct error *err)
{
    const char *name = path_name(path);
    struct stat st;
    if (fstatat(from_fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_or_pass(mirror, -errno, path, err);
    if (mirror->hide && path_is_hidden(mirror->hide, path, S_ISDIR(st.st_mode)))
        return 0;
    /* No stamped folder is above the first entry, so nothing would show that it was replaced. */
    if (mirror->links && depth > 0 && S_ISREG(st.st_mode) && mirror_may_link(&st) &&
        linkat(from_fd, name, to_fd, name, 0) == 0)
        return 0;
    if (mirror->stamps && (depth == 0 || !S_ISLNK(st.st_mode)))
        stamps_add(mirror->stamps, path,
                   S_ISLNK(st.st_mode) ? stamp_of_path(from_fd, name, mirror->started_ns)
                                       : stamp_of(&st, mirror->started_ns));
    int r = copy_entry(mirror, from_fd, to_fd, name, &st);
    if (r < 0 || !S_ISDIR(st.st_mode))
        return fail_or_pass(mirror, r, path, err);
    return mirror_children(mirror, from_fd, to_fd, path, depth, err);
}

int mirror_tree(const struct mirror *mirror, int from_root_fd, int to_root_fd, const char *path,
                struct error *err)
{
    if (!*path)
        return mirror_children(mirror, from_root_fd, to_root_fd, "", 0, err);
    auto_free char *parent = path_parent(path);
    auto_close int from_fd = open_beneath(from_root_fd, parent, O_PATH | O_DIRECTORY, 0);
    auto_close int to_fd = open_beneath(to_root_fd, parent, O_PATH | O_DIRECTORY, 0);
    if (from_fd < 0 || to_fd < 0)
        return fail_or_pass(mirror, MIN_OF(from_fd, to_fd), path, err);
    return mirror_entry(mirror, from_fd, to_fd, path, 0, err);
}
