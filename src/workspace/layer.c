#include "workspace/layer.h"

#include <fcntl.h>
#include <string.h>

#include "base/error.h"
#include "base/io.h"
#include "base/path.h"
#include "workspace/content.h"
#include "workspace/parallel.h"

enum {
    DELTA_MAX_PERCENT = 20,
    SMALL_FILE_BYTES = 128 * 1024,
};

struct filling {
    const struct draft *draft;
    const struct layer_sources *sources;
    bool as_delta;
    int layer_fd;
};

/* One folder in each place, opened on first need. */
struct sides {
    int layer_fd, checkout_fd, full_fd, delta_fd;
};

static void sides_done(struct sides *sides)
{
    fd_close(&sides->layer_fd);
    fd_close(&sides->checkout_fd);
    fd_close(&sides->full_fd);
    fd_close(&sides->delta_fd);
}

static int open_side(int root_fd, const struct draft_folder *folder, int *fd)
{
    if (*fd == -EBADF)
        *fd = open_beneath(root_fd, folder->path, O_PATH | O_DIRECTORY, 0);
    return *fd;
}

static int make_folder(int layer_fd, const struct draft_folder *folder)
{
    mode_t mode = folder->self.st_mode & 0777;
    if (!folder->parent || mkdirat(layer_fd, folder->path, mode) == 0 || errno == EEXIST)
        return 0;
    int r = errno == ENOENT ? make_folder(layer_fd, folder->parent) : -errno;
    if (r < 0)
        return r;
    return mkdirat(layer_fd, folder->path, mode) == 0 || errno == EEXIST ? 0 : -errno;
}

static int open_target(const struct filling *filling, const struct draft_folder *folder,
                       struct sides *sides)
{
    int r = sides->layer_fd == -EBADF ? make_folder(filling->layer_fd, folder) : 0;
    return r < 0 ? r : open_side(filling->layer_fd, folder, &sides->layer_fd);
}

static bool is_in_full(const struct draft_node *file)
{
    return file->previous && !(file->previous->flags & NODE_IN_DELTA);
}

static size_t count_in_full(const struct draft *draft)
{
    size_t kept = 0;
    for (size_t i = 0; i < draft->folder_count; i++) {
        const struct draft_folder *folder = draft->folders[i];
        for (size_t j = 0; j < folder->count; j++)
            kept += !folder->nodes[j].folder && is_in_full(&folder->nodes[j]);
    }
    return kept;
}

bool layer_delta_pays(const struct draft *draft, const struct manifest *full)
{
    size_t kept = count_in_full(draft);
    size_t total = full->header ? MAX_OF(draft->file_count, full->header->file_count) : 0;
    return kept && (total - kept) * 100 <= total * DELTA_MAX_PERCENT;
}

static int set_times(int dir_fd, const char *name, const struct stat *st)
{
    struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, st->st_mtim };
    int r = name ? utimensat(dir_fd, name, times, AT_SYMLINK_NOFOLLOW) : futimens(dir_fd, times);
    return r < 0 ? -errno : 0;
}

/* The id is of the bytes stored, whatever happens to the source meanwhile. */
static int copy_bytes(enum object_hash hash, int from_fd, int to_fd, struct stat *st,
                      struct object_id *ret_id)
{
    if (st->st_size < SMALL_FILE_BYTES) {
        char data[SMALL_FILE_BYTES];
        if (pread(from_fd, data, sizeof(data), 0) == st->st_size) {
            *ret_id = object_hash_data(hash, "blob", data, (size_t)st->st_size);
            return fd_write_all(to_fd, data, (size_t)st->st_size);
        }
    }
    int r = fd_copy(from_fd, to_fd);
    st->st_size = lseek(to_fd, 0, SEEK_END);
    return r < 0 ? r : object_hash_file(hash, to_fd, -EBADF, ret_id);
}

static int copy_link(enum object_hash hash, int from_fd, int to_fd, struct draft_node *file,
                     struct stat *ret_stat)
{
    auto_free char *target = NULL;
    if (fstatat(from_fd, file->name, ret_stat, AT_SYMLINK_NOFOLLOW) < 0)
        return error_negative(errno);
    int r = S_ISLNK(ret_stat->st_mode) ? link_read_at(from_fd, file->name, &target) : -EINVAL;
    if (r < 0)
        return r;
    file->node.id = object_hash_data(hash, "blob", target, strlen(target));
    return symlinkat(target, to_fd, file->name) < 0 ? -errno
                                                    : set_times(to_fd, file->name, ret_stat);
}

static int copy_regular(enum object_hash hash, int from_fd, int to_fd, struct draft_node *file,
                        struct stat *ret_stat)
{
    auto_close int source_fd = content_open(from_fd, file->name, ret_stat);
    if (source_fd < 0)
        return source_fd;
    auto_close int fd = openat(to_fd, file->name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
                               content_stored_mode(ret_stat->st_mode) & 0777);
    int r = fd < 0 ? -errno : copy_bytes(hash, source_fd, fd, ret_stat, &file->node.id);
    /* Once the copy exists, a failure must not pass for the source having vanished. */
    if (r < 0)
        return content_has_vanished(r) ? -EIO : r;
    return set_times(fd, NULL, ret_stat);
}

static int copy_file(const struct draft *draft, int from_fd, int to_fd, struct draft_node *file)
{
    struct stat st;
    int r = from_fd < 0                   ? from_fd
            : S_ISLNK(file->node.st_mode) ? copy_link(draft->hash, from_fd, to_fd, file, &st)
                                          : copy_regular(draft->hash, from_fd, to_fd, file, &st);
    if (r < 0) {
        file->node.st_mode = 0;
        return content_has_vanished(r) ? 0 : r;
    }
    file->node.st_mode = content_stored_mode(st.st_mode);
    file->node.stamp = stamp_of(&st, draft->started_ns);
    return 0;
}

static int store_file(const struct filling *filling, const struct draft_folder *folder,
                      struct sides *sides, struct draft_node *file)
{
    const struct layer_sources *sources = filling->sources;
    if (filling->as_delta && is_in_full(file))
        return 0;
    file->node.flags = filling->as_delta ? NODE_IN_DELTA : 0;
    int to_fd = open_target(filling, folder, sides);
    if (to_fd < 0)
        return to_fd;
    if (file->previous) {
        int from_fd = is_in_full(file) ? open_side(sources->full_fd, folder, &sides->full_fd)
                                       : open_side(sources->delta_fd, folder, &sides->delta_fd);
        if (from_fd >= 0 && linkat(from_fd, file->name, to_fd, file->name, 0) == 0)
            return 0;
        file->previous = NULL;
    }
    if (sources->checkout_fd < 0)
        return 0;
    return copy_file(filling->draft, open_side(sources->checkout_fd, folder, &sides->checkout_fd),
                     to_fd, file);
}

/* Covers what the full layer has in this folder and the draft hasn't. */
static int add_whiteouts(const struct filling *filling, const struct draft_folder *folder,
                         const struct folder *in_full, struct sides *sides)
{
    const struct manifest *full = filling->sources->full;
    size_t next = 0;
    for (uint32_t i = 0; in_full && i < in_full->count; i++) {
        const struct node *node = &full->nodes[in_full->first + i];
        const char *name = manifest_name(full, node);
        int order = 1;
        while (next < folder->count &&
               (order = object_compare_names(folder->nodes[next].name, folder->nodes[next].folder,
                                             name, S_ISDIR(node->st_mode))) < 0)
            next++;
        if (order == 0)
            continue;
        int fd = open_target(filling, folder, sides);
        if (fd < 0)
            return fd;
        /* A name that changed its kind is covered already, if it is a file, or will be. */
        bool is_replaced = false;
        for (size_t j = next; j < folder->count && !is_replaced && !S_ISDIR(node->st_mode) &&
                              strncmp(folder->nodes[j].name, name, strlen(name)) == 0;
             j++)
            is_replaced = strcmp(folder->nodes[j].name, name) == 0;
        if (!is_replaced && mknodat(fd, name, S_IFCHR, 0) < 0 && errno != EEXIST)
            return -errno;
    }
    return 0;
}

static int fill_folder(size_t number, void *context, struct error *err)
{
    const struct filling *filling = context;
    struct draft_folder *folder = filling->draft->folders[number];
    auto_cleanup(sides_done) struct sides sides = { -EBADF, -EBADF, -EBADF, -EBADF };
    for (size_t i = 0; i < folder->count; i++) {
        struct draft_node *file = &folder->nodes[i];
        int r = file->folder ? 0 : store_file(filling, folder, &sides, file);
        if (r < 0) {
            auto_free char *path = path_join(folder->path, file->name);
            return r == -EACCES ? content_refuse_unreadable(path, err)
                                : error_code(err, r, "copy '%s' to the state folder", path);
        }
    }
    draft_drop_vanished(folder);
    const struct manifest *full = filling->sources->full;
    const struct node *in_full = filling->as_delta ? manifest_find(full, folder->path) : NULL;
    int r = in_full && in_full->st_mode == folder->self.st_mode
                ? 0
                : open_target(filling, folder, &sides);
    if (r >= 0)
        r = add_whiteouts(filling, folder, manifest_folder(full, in_full), &sides);
    return r < 0 ? error_code(err, r, "store the folder '%s'", folder->path) : 0;
}

int layer_fill(struct draft *draft, const struct layer_sources *sources, bool as_delta,
               int layer_fd, struct error *err)
{
    struct filling filling = { draft, sources, as_delta, layer_fd };
    mode_t mask = umask(0);
    size_t file_count = draft->file_count - (as_delta ? count_in_full(draft) : 0);
    int r = parallel_run(draft->folder_count, file_count, PACE_READING, fill_folder, &filling, err);
    umask(mask);
    return r;
}
