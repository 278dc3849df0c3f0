#include "workspace/export.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/error.h"
#include "base/io.h"
#include "base/path.h"
#include "base/spawn.h"
#include "workspace/git.h"
#include "workspace/ignore.h"
#include "workspace/index.h"
#include "workspace/repository.h"

enum {
    CHUNK_BYTES = 64 * 1024
};

struct listing {
    const struct repository *repository;
    struct draft *draft;
    struct index tree;
    size_t next;
};

static int read_rules(const struct listing *listing, struct draft_folder *folder, struct error *err)
{
    for (size_t i = 0; i < folder->count; i++) {
        const struct draft_node *file = &folder->nodes[i];
        if (!S_ISREG(file->node.st_mode) || strcmp(file->name, ".gitignore") != 0)
            continue;
        auto_buf struct buf text = { 0 };
        struct object_hex id = object_id_to_hex(listing->draft->hash, &file->node.id);
        const char *const *args = GIT_ARGS("cat-file", "blob", id.text);
        int r = git_run(&(struct git_call){ listing->repository->checkout, args, .output = &text },
                        err);
        if (r < 0)
            return r;
        ignore_add_text(&folder->rules, buf_str(&text), text.len);
    }
    return 0;
}

static void add_file(struct draft *draft, struct draft_folder *folder, const char *name,
                     const struct file_version *version)
{
    uint32_t st_mode = version->mode == MODE_LINK ? S_IFLNK | 0777
                       : version->mode & S_IXUSR  ? MODE_EXECUTABLE
                                                  : MODE_FILE;
    struct draft_node *file = draft_add_node(draft, folder, name, st_mode);
    if (file->previous && file->previous->st_mode == st_mode &&
        object_id_equal(&file->previous->id, &version->id)) {
        file->node = *file->previous;
    } else {
        file->previous = NULL;
        file->node.id = version->id;
    }
    draft->file_count++;
}

static int list_folder(struct listing *listing, struct draft_folder *folder, int depth,
                       struct error *err)
{
    struct draft *draft = listing->draft;
    folder->touched = true;
    while (listing->next < listing->tree.count) {
        const struct index_entry *entry = &listing->tree.entries[listing->next];
        const char *path = index_path(&listing->tree, entry);
        const char *name = path_beneath(path, folder->path);
        if (!name)
            break;
        listing->next++;
        uint32_t mode = entry->version.mode;
        bool is_folder = mode == MODE_FOLDER || mode == MODE_SUBMODULE;
        /* A slash here means that the folder was hidden. */
        if (strchr(name, '/') || path_is_hidden(draft->hide, path, is_folder))
            continue;
        if (!*name || strcasecmp(name, ".git") == 0 || depth == WORKSPACE_DEPTH_MAX)
            return error_set(err, EINVAL, "the commit has a path that can't be checked out: '%s'",
                             path);
        if (!is_folder) {
            add_file(draft, folder, name, &entry->version);
            continue;
        }
        struct draft_node *node = draft_add_node(draft, folder, name, S_IFDIR);
        node->folder = draft_add_folder(draft, folder, name, node->previous);
        node->folder->info.flags = mode == MODE_SUBMODULE ? FOLDER_VACANT : 0;
        int r = list_folder(listing, node->folder, depth + 1, err);
        if (r < 0)
            return r;
    }
    draft_sort(folder);
    return read_rules(listing, folder, err);
}

static void mark_ignored(struct draft_folder *folder, const struct ignore *outer)
{
    auto_ignore struct ignore ignore = ignore_parse(outer, folder->path, buf_str(&folder->rules));
    for (size_t i = 0; i < folder->count; i++) {
        struct draft_folder *child = folder->nodes[i].folder;
        if (!child)
            continue;
        if (folder->info.flags & FOLDER_IGNORED || name_is_reserved(folder->nodes[i].name, false) ||
            ignore_matches(&ignore, child->path, true))
            child->info.flags |= FOLDER_IGNORED;
        mark_ignored(child, &ignore);
    }
}

int export_list(const struct repository *repository, struct draft *draft, struct error *err)
{
    struct listing listing = { repository, draft, { .hash = draft->hash } };
    struct draft_folder *top = draft_add_folder(draft, NULL, "", draft->previous->nodes);
    top->info.flags = FOLDER_REPOSITORY;
    repository_add_excludes(repository, &repository->folders, &top->rules);
    int r = index_read_tree(repository->checkout, repository->commit, true, &listing.tree, err);
    if (r == 0 && (r = list_folder(&listing, top, 0, err)) == 0)
        mark_ignored(top, NULL);
    index_done(&listing.tree);
    return r;
}

static int write_link(FILE *from, uint64_t size, int folder_fd, const char *name)
{
    char target[PATH_MAX];
    if (size >= sizeof(target) || fread(target, 1, size, from) != size)
        return -EBADMSG;
    target[size] = '\0';
    return symlinkat(target, folder_fd, name) < 0 ? -errno : 0;
}

static int write_regular(FILE *from, uint64_t size, int folder_fd, const struct draft_node *file)
{
    auto_close int fd = openat(folder_fd, file->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                               file->node.st_mode & 0777);
    int r = fd < 0 ? -errno : 0;
    while (r == 0 && size > 0) {
        char chunk[CHUNK_BYTES];
        size_t len = fread(chunk, 1, MIN_OF(size, sizeof(chunk)), from);
        r = len ? fd_write_all(fd, chunk, len) : -EBADMSG;
        size -= len;
    }
    return r;
}

/* Git sends "ID blob SIZE\n", the bytes, and a newline. */
static int write_file(FILE *from, int folder_fd, struct draft_node *file, int64_t mtime_s)
{
    char line[256];
    const char *type = fgets(line, sizeof(line), from) ? strstr(line, " blob ") : NULL;
    if (!type)
        return -ENODATA;
    uint64_t size = strtoull(type + strlen(" blob "), NULL, 10);
    int r = S_ISLNK(file->node.st_mode) ? write_link(from, size, folder_fd, file->name)
                                        : write_regular(from, size, folder_fd, file);
    if (r < 0 || fgetc(from) != '\n')
        return r < 0 ? r : -EBADMSG;
    file->node.stamp = (struct stamp){ .size = size, .mtime_ns = mtime_s * NS_PER_SECOND };
    struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, { .tv_sec = mtime_s } };
    return utimensat(folder_fd, file->name, times, AT_SYMLINK_NOFOLLOW) < 0 ? -errno : 0;
}

static bool is_wanted(const struct draft_node *node)
{
    return !node->folder && !node->previous;
}

static int write_folder(FILE *from, const struct draft_folder *folder, int layer_fd,
                        int64_t mtime_s, struct error *err)
{
    auto_close int fd = -EBADF;
    for (size_t i = 0; i < folder->count; i++) {
        if (!is_wanted(&folder->nodes[i]))
            continue;
        if (fd < 0)
            fd = open_beneath(layer_fd, folder->path, O_PATH | O_DIRECTORY, 0);
        int r = fd < 0 ? fd : write_file(from, fd, &folder->nodes[i], mtime_s);
        if (r == 0)
            continue;
        auto_free char *path = path_join(folder->path, folder->nodes[i].name);
        if (r != -ENODATA)
            return error_code(err, r, "copy '%s' to the state folder", path);
        r = error_set(err, r, "the repository lacks the content of '%s'", path);
        error_hint(err, "in a partial clone, check that commit out once; else run 'git fsck'");
        return r;
    }
    return 0;
}

static int open_requests(const struct draft *draft, struct error *err)
{
    auto_buf struct buf ids = { 0 };
    for (size_t i = 0; i < draft->folder_count; i++) {
        const struct draft_folder *folder = draft->folders[i];
        for (size_t j = 0; j < folder->count; j++)
            if (is_wanted(&folder->nodes[j]))
                buf_printf(&ids, "%s\n",
                           object_id_to_hex(draft->hash, &folder->nodes[j].node.id).text);
    }
    auto_close int fd = memfd_create("ids", MFD_CLOEXEC);
    int r = fd < 0 ? -errno : fd_write_all(fd, ids.data, ids.len);
    if (r < 0)
        return error_code(err, r, "prepare git's input");
    lseek(fd, 0, SEEK_SET);
    return take_fd(&fd);
}

int export_files(const struct repository *repository, struct draft *draft, int layer_fd,
                 struct error *err)
{
    auto_close int requests_fd = open_requests(draft, err);
    int ends[2];
    if (requests_fd < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return requests_fd < 0 ? requests_fd : error_errno(err, "make a pipe");
    auto_close int read_fd = ends[0];
    auto_close int write_fd = ends[1];
    FILE *from = fdopen(read_fd, "r");
    if (!from)
        return error_errno(err, "read from git");
    take_fd(&read_fd);
    pid_t pid = git_start(&(struct git_call){ repository->checkout,
                                              GIT_ARGS("cat-file", "--batch", "--buffer"),
                                              .stdin_fd = requests_fd, .stdout_fd = write_fd },
                          err);
    fd_close(&write_fd);
    /* Git inside would reread every file that is as new as its index. */
    int64_t mtime_s = draft->started_ns / NS_PER_SECOND - 1;
    mode_t mask = umask(0);
    int r = MIN_OF(pid, 0);
    for (size_t i = 0; r == 0 && i < draft->folder_count; i++)
        r = write_folder(from, draft->folders[i], layer_fd, mtime_s, err);
    umask(mask);
    fclose(from);
    if (pid > 0)
        spawn_wait(pid);
    return r;
}
