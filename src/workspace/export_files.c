#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/io.h"
#include "base/path.h"
#include "base/spawn.h"
#include "base/text.h"
#include "workspace/content.h"
#include "workspace/export.h"
#include "workspace/git.h"
#include "workspace/repository.h"

#define LFS_POINTER_START "version https://git-lfs.github.com/spec/v1\noid sha256:"

enum {
    CHUNK_BYTES = 64 * 1024,
    LFS_POINTER_MAX_BYTES = 200,
    LFS_DIGITS = 64,
};

/* Of the files from one repository. */
struct writing {
    struct draft *draft;
    const char *work_tree;
    struct git_folders folders;
    FILE *from;
    int layer_fd;
};

static int write_link(FILE *from, uint64_t size, int folder_fd, const char *name)
{
    char target[PATH_MAX];
    if (size >= sizeof(target) || fread(target, 1, size, from) != size)
        return -EBADMSG;
    target[size] = '\0';
    return symlinkat(target, folder_fd, name) < 0 ? -errno : 0;
}

/* The content that an LFS pointer stands for, if the repository has fetched it. */
static int open_lfs_object(const struct writing *writing, const char *pointer)
{
    const char *id = pointer + strlen(LFS_POINTER_START);
    if (strspn(id, "0123456789abcdef") != LFS_DIGITS || !writing->folders.common)
        return -EBADF;
    auto_free char *path = xasprintf("%s/lfs/objects/%.2s/%.2s/%.*s", writing->folders.common, id,
                                     id + 2, LFS_DIGITS, id);
    return open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

/* Returns 1 if it had to leave an LFS pointer. */
static int write_regular(const struct writing *writing, int folder_fd, struct draft_node *file)
{
    auto_close int fd = openat(folder_fd, file->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                               file->node.st_mode & 0777);
    int r = fd < 0 ? -errno : 0;
    bool is_pointer = false;
    uint64_t size = file->node.stamp.size;
    for (uint64_t left = size; r == 0 && left > 0;) {
        char chunk[CHUNK_BYTES + 1];
        size_t len = fread(chunk, 1, MIN_OF(left, CHUNK_BYTES), writing->from);
        chunk[len] = '\0';
        left -= len;
        is_pointer = size <= LFS_POINTER_MAX_BYTES && text_starts_with(chunk, LFS_POINTER_START);
        auto_close int object_fd = is_pointer ? open_lfs_object(writing, chunk) : -EBADF;
        if (object_fd >= 0) {
            r = object_hash_file(writing->draft->hash, object_fd, fd, &file->node.id);
            file->node.stamp.size = (uint64_t)lseek(fd, 0, SEEK_END);
            return r;
        }
        r = len ? fd_write_all(fd, chunk, len) : -EBADMSG;
    }
    return r < 0 ? r : is_pointer;
}

/* Git sends "ID blob SIZE\n", the bytes, and a newline. */
static int write_file(const struct writing *writing, const struct draft_folder *folder,
                      int folder_fd, struct draft_node *file)
{
    char line[256];
    const char *type = fgets(line, sizeof(line), writing->from) ? strstr(line, " blob ") : NULL;
    if (!type)
        return -ENODATA;
    /* Git inside would reread every file that is as new as its index. */
    int64_t mtime_s = writing->draft->started_ns / NS_PER_SECOND - 1;
    file->node.stamp = (struct stamp){ .size = strtoull(type + strlen(" blob "), NULL, 10),
                                       .mtime_ns = mtime_s * NS_PER_SECOND };
    int r = S_ISLNK(file->node.st_mode)
                ? write_link(writing->from, file->node.stamp.size, folder_fd, file->name)
                : write_regular(writing, folder_fd, file);
    if (r < 0 || fgetc(writing->from) != '\n')
        return r < 0 ? r : -EBADMSG;
    if (r > 0) {
        file->node.flags |= NODE_LFS_POINTER;
        strv_add_owned(&writing->draft->lacking, path_join(folder->path, file->name));
    }
    struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, { .tv_sec = mtime_s } };
    return utimensat(folder_fd, file->name, times, AT_SYMLINK_NOFOLLOW) < 0 ? -errno : 0;
}

static bool is_wanted(const struct writing *writing, const struct draft_folder *folder, size_t i)
{
    return folder->work_tree == writing->work_tree && !folder->nodes[i].folder &&
           !folder->nodes[i].previous;
}

static int write_folder(const struct writing *writing, const struct draft_folder *folder,
                        struct error *err)
{
    auto_close int fd = -EBADF;
    for (size_t i = 0; i < folder->count; i++) {
        if (!is_wanted(writing, folder, i))
            continue;
        if (fd < 0)
            fd = open_beneath(writing->layer_fd, folder->path, O_PATH | O_DIRECTORY, 0);
        int r = fd < 0 ? fd : write_file(writing, folder, fd, &folder->nodes[i]);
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

static int open_requests(const struct writing *writing, struct error *err)
{
    const struct draft *draft = writing->draft;
    auto_buf struct buf ids = { 0 };
    for (size_t i = 0; i < draft->folder_count; i++) {
        const struct draft_folder *folder = draft->folders[i];
        for (size_t j = 0; j < folder->count; j++)
            if (is_wanted(writing, folder, j))
                buf_printf(&ids, "%s\n",
                           object_id_to_hex(draft->hash, &folder->nodes[j].node.id).text);
    }
    int fd = content_open_bytes(ids.data, ids.len);
    return fd < 0 ? error_code(err, fd, "prepare git's input") : fd;
}

static int write_from(struct writing *writing, struct error *err)
{
    auto_close int requests_fd = open_requests(writing, err);
    int ends[2];
    if (requests_fd < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return requests_fd < 0 ? requests_fd : error_errno(err, "make a pipe");
    auto_close int read_fd = ends[0];
    auto_close int write_fd = ends[1];
    if (!(writing->from = fdopen(read_fd, "r")))
        return error_errno(err, "read from git");
    take_fd(&read_fd);
    struct git_call call = { writing->work_tree, GIT_ARGS("cat-file", "--batch", "--buffer"),
                             .stdin_fd = requests_fd, .stdout_fd = write_fd };
    pid_t pid = git_start(&call, err);
    fd_close(&write_fd);
    mode_t mask = umask(0);
    int r = MIN_OF(pid, 0);
    for (size_t i = 0; r == 0 && i < writing->draft->folder_count; i++)
        r = write_folder(writing, writing->draft->folders[i], err);
    umask(mask);
    fclose(writing->from);
    if (pid > 0)
        spawn_wait(pid);
    return r;
}

int export_files(struct draft *draft, int layer_fd, struct error *err)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < draft->work_trees.count; i++) {
        const char *work_tree = draft->work_trees.items[i];
        struct writing writing = { draft, work_tree, git_folders_of(work_tree), NULL, layer_fd };
        r = write_from(&writing, err);
        git_folders_done(&writing.folders);
    }
    return r;
}
