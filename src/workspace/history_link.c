/* Like a base, the history is one full part and at most one with all that came since. */
#include <fcntl.h>
#include <string.h>

#include "base/digest.h"
#include "base/error.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "workspace/cache.h"
#include "workspace/history.h"
#include "workspace/mirror.h"
#include "workspace/parallel.h"
#include "workspace/pin.h"
#include "workspace/repository.h"

#define SLOT "history"
#define PART_LIST "list"
#define HEX_DIGITS "0123456789abcdef"

enum {
    ALTERNATES_MAX = 16,
    ALTERNATES_MAX_BYTES = 1 << 20,
    LIST_MAX_BYTES = 1 << 30,
    DELTA_MAX_PERCENT = 20,
    DELTA_ALWAYS_FILES = 256,
    FILES_PER_JOB = 128,
    ATTEMPTS = 4,
};

/* Folders that may have an object file: the host's, then the parts that are being replaced. */
struct origins {
    int fds[ALTERNATES_MAX + 2];
    size_t count, host_count;
};

static void origins_done(struct origins *origins)
{
    while (origins->count)
        close(origins->fds[--origins->count]);
}

static int add_host_origin(struct origins *origins, int dir_fd, const char *path, struct error *err)
{
    if (origins->count == ALTERNATES_MAX)
        return error_set(err, ELOOP, "the repository borrows objects from too many others");
    int fd = openat(dir_fd, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT && origins->count ? 0 : error_errno(err, "open '%s'", path);
    origins->fds[origins->count++] = fd;
    origins->host_count++;
    auto_buf struct buf text = { 0 };
    auto_strv struct strv lines = { 0 };
    file_read_at(fd, "info/alternates", ALTERNATES_MAX_BYTES, &text);
    strv_split(&lines, buf_str(&text), "\n");
    int r = 0;
    for (size_t i = 0; r == 0 && i < lines.count; i++)
        r = *lines.items[i] == '#' ? 0 : add_host_origin(origins, fd, lines.items[i], err);
    return r;
}

static bool is_object_file(const char *folder, const char *name)
{
    const char *dot = strrchr(name, '.');
    if (strcmp(folder, "pack") != 0)
        return !name[strspn(name, HEX_DIGITS)];
    return dot && *name != '.' && !text_starts_with(name, "tmp_") &&
           (!strcmp(dot, ".pack") || !strcmp(dot, ".idx") || !strcmp(dot, ".rev") ||
            !strcmp(dot, ".promisor"));
}

/* Packs sort last, so an object that gc moves meanwhile is seen in one place or the other. */
static int list_origin(int fd, struct strv *files)
{
    auto_strv struct strv folders = { 0 };
    int r = dir_list_at(fd, ".", &folders);
    strv_sort(&folders);
    for (size_t i = 0; r == 0 && i < folders.count; i++) {
        const char *folder = folders.items[i];
        if (strcmp(folder, "pack") != 0 && (strlen(folder) != 2 || strspn(folder, HEX_DIGITS) != 2))
            continue;
        auto_strv struct strv names = { 0 };
        auto_free char *followed = path_join(folder, ".");
        r = dir_list_at(fd, followed, &names);
        strv_sort(&names);
        for (size_t j = 0; j < names.count; j++)
            if (is_object_file(folder, names.items[j]))
                strv_add_owned(files, path_join(folder, names.items[j]));
    }
    return r;
}

static int list_host(const struct origins *origins, struct strv *files, struct error *err)
{
    auto_strv struct strv all = { 0 };
    for (size_t i = 0; i < origins->host_count; i++) {
        int r = list_origin(origins->fds[i], &all);
        if (r < 0)
            return error_code(err, r, "list the repository's objects");
    }
    if (origins->host_count > 1)
        strv_sort(&all);
    for (size_t i = 0; i < all.count; i++)
        if (!files->count || strcmp(files->items[files->count - 1], all.items[i]) != 0)
            strv_add_owned(files, take_ptr(&all.items[i]));
    return 0;
}

struct linking {
    const struct origins *origins;
    const struct strv *files;
    int part_fd;
};

static int link_file(const struct origins *origins, int part_fd, const char *file)
{
    int holder_fd = -EBADF;
    for (size_t i = 0; i < origins->count; i++) {
        struct stat st;
        if (fstatat(origins->fds[i], file, &st, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(st.st_mode))
            continue;
        holder_fd = origins->fds[i];
        if (mirror_may_link(&st) && (st.st_mode & 0444) == 0444 &&
            linkat(holder_fd, file, part_fd, file, 0) == 0)
            return 0;
    }
    if (holder_fd < 0)
        return -ENOENT;
    /* The folder may be a link, as with Android's repo tool. */
    auto_free char *folder = path_parent(file);
    auto_close int from_fd = openat(holder_fd, folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    auto_close int to_fd = from_fd < 0 ? -1 : openat(part_fd, folder, O_PATH | O_CLOEXEC);
    return to_fd < 0
               ? -errno
               : mirror_copy_file(from_fd, to_fd, path_name(file), 0444, &(struct owner){ 0 });
}

static int link_some(size_t number, void *context, struct error *err)
{
    const struct linking *linking = context;
    size_t first = number * FILES_PER_JOB;
    for (size_t i = first; i < MIN_OF(first + FILES_PER_JOB, linking->files->count); i++) {
        const char *file = linking->files->items[i];
        int r = 0;
        if (i == first || strncmp(file, linking->files->items[i - 1], 2) != 0) {
            auto_free char *folder = path_parent(file);
            r = mkdir_parents(linking->part_fd, folder, 0755);
        }
        if (r < 0 || (r = link_file(linking->origins, linking->part_fd, file)) < 0)
            return error_code(err, r, "copy git's object file '%s' to the state folder", file);
    }
    return 0;
}

static void join_names(const struct strv *files, struct buf *list)
{
    for (size_t i = 0; i < files->count; i++)
        buf_add(list, files->items[i], strlen(files->items[i]) + 1);
}

static int add_part(struct cache *cache, const struct origins *origins, const struct strv *files,
                    struct strv *parts, struct error *err)
{
    auto_free char *part = NULL;
    int r = cache_add_part(cache, "objects", &part, err);
    auto_close int fd = r < 0 ? r : cache_add_files(cache, part, err);
    if (fd < 0)
        return fd;
    mode_t mask = umask(0);
    r = parallel_run((files->count + FILES_PER_JOB - 1) / FILES_PER_JOB, files->count,
                     PACE_COMPUTING, link_some, &(struct linking){ origins, files, fd }, err);
    umask(mask);
    auto_buf struct buf list = { 0 };
    join_names(files, &list);
    if (r == 0 && (r = cache_write(cache, part, PART_LIST, &list, err)) == 0)
        strv_add(parts, part);
    return r;
}

static bool read_list(const struct cache *cache, const char *part, struct buf *list)
{
    auto_free char *path = cache_path(cache, part, PART_LIST);
    return file_read_at(AT_FDCWD, path, LIST_MAX_BYTES, list) == 0;
}

/* False if the part has a file that the host has since dropped, which shouldn't live on. */
static bool subtract(const struct cache *cache, const struct strv *files, const char *part,
                     struct strv *rest)
{
    auto_buf struct buf list = { 0 };
    if (!read_list(cache, part, &list))
        return false;
    size_t offset = 0;
    for (size_t i = 0; i < files->count; i++) {
        if (offset < list.len && strcmp(list.data + offset, files->items[i]) == 0)
            offset += strlen(files->items[i]) + 1;
        else
            strv_add(rest, files->items[i]);
    }
    return offset == list.len;
}

static int update(struct cache *cache, const struct origins *origins, const struct strv *before,
                  struct strv *parts, struct error *err)
{
    auto_strv struct strv files = { 0 };
    auto_strv struct strv newer = { 0 };
    auto_strv struct strv newest = { 0 };
    int r = list_host(origins, &files, err);
    if (r < 0 || !files.count)
        return r;
    const char *full = before->count ? before->items[before->count - 1] : NULL;
    if (!full || !subtract(cache, &files, full, &newer) ||
        newer.count > MAX_OF(DELTA_ALWAYS_FILES, files.count * DELTA_MAX_PERCENT / 100))
        return add_part(cache, origins, &files, parts, err);
    if (before->count > 1 && subtract(cache, &newer, before->items[0], &newest) && !newest.count)
        strv_add(parts, before->items[0]);
    else if (newer.count && (r = add_part(cache, origins, &newer, parts, err)) < 0)
        return r;
    strv_add(parts, full);
    return 0;
}

int history_link_all(const struct pin_request *request, struct strv *parts, struct error *err)
{
    const struct repository *repository = request->repository;
    auto_strv struct strv before = { 0 };
    auto_json json_t *notes = cache_recall(request->cache, SLOT, &before);
    if (strcmp(json_get_str(notes, "source"), repository->part) == 0) {
        strv_extend(parts, &before);
        return 0;
    }
    auto_cleanup(origins_done) struct origins origins = { 0 };
    auto_free char *objects = path_join(repository->folders.common, "objects");
    int r = add_host_origin(&origins, AT_FDCWD, objects, err);
    if (r < 0)
        return r;
    for (size_t i = 0; i < MIN_OF(before.count, 2); i++) {
        auto_free char *files = cache_path(request->cache, before.items[i], PART_FILES);
        origins.fds[origins.count] = open(files, O_PATH | O_DIRECTORY | O_CLOEXEC);
        origins.count += origins.fds[origins.count] >= 0;
    }
    /* A gc on the host takes files away between the listing and the linking. */
    r = -ENOENT;
    for (int attempt = 0; r == -ENOENT && attempt < ATTEMPTS; attempt++)
        r = update(request->cache, &origins, &before, parts, err);
    if (r < 0)
        return r;
    return cache_remember(request->cache, SLOT, json_pack("{s:s}", "source", repository->part),
                          parts, err);
}
