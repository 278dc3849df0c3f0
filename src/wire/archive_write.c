#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/io.h"
#include "base/path.h"
#include "base/tree.h"
#include "wire/archive.h"
#include "wire/archive_format.h"

int archive_copy(int from_fd, int to_fd, uint64_t size)
{
    char chunk[64 * 1024];
    while (size > 0) {
        size_t want = MIN_OF(size, sizeof(chunk));
        ssize_t got = fd_read_full(from_fd, chunk, want);
        int r = got < 0              ? (int)got
                : (size_t)got < want ? -ENODATA
                                     : fd_write_all(to_fd, chunk, want);
        if (r < 0)
            return r;
        size -= want;
    }
    return 0;
}

static int add_record(int fd, enum record_kind kind, const char *path, mode_t mode, uint64_t size)
{
    size_t len = strlen(path);
    if (len >= PATH_MAX)
        return -ENAMETOOLONG;
    struct record_header header = { (uint16_t)kind, (uint16_t)(mode & 0777), (uint32_t)len, size };
    auto_buf struct buf record = { 0 };
    buf_add(&record, &header, sizeof(header));
    buf_add(&record, path, len);
    return fd_write_all(fd, record.data, record.len);
}

static int add_content(int fd, enum record_kind kind, const char *path, mode_t mode, int content_fd)
{
    struct stat st;
    if (fstat(content_fd, &st) < 0 || lseek(content_fd, 0, SEEK_SET) < 0)
        return -errno;
    int r = add_record(fd, kind, path, mode, (uint64_t)st.st_size);
    return r < 0 ? r : archive_copy(content_fd, fd, (uint64_t)st.st_size);
}

int archive_add_folder(int fd, const char *path, mode_t mode)
{
    return add_record(fd, RECORD_FOLDER, path, mode, 0);
}

int archive_add_file(int fd, const char *path, mode_t mode, int content_fd)
{
    return add_content(fd, RECORD_FILE, path, mode, content_fd);
}

int archive_add_link(int fd, const char *path, const char *target)
{
    int r = add_record(fd, RECORD_LINK, path, 0, strlen(target));
    return r < 0 ? r : fd_write_all(fd, target, strlen(target));
}

int archive_add_removal(int fd, const char *path)
{
    return add_record(fd, RECORD_REMOVAL, path, 0, 0);
}

int archive_add_expectation(int fd, const char *path, int content_fd)
{
    return content_fd < 0 ? add_record(fd, RECORD_EXPECT_NOTHING, path, 0, 0)
                          : add_content(fd, RECORD_EXPECT_CONTENT, path, 0, content_fd);
}

int archive_finish(int fd)
{
    return add_record(fd, RECORD_END, "", 0, 0);
}

static int add_entry(int fd, int dir_fd, const char *source, const char *path, struct error *err);

static int add_children(int fd, int dir_fd, const char *path, struct error *err)
{
    auto_strv struct strv names = { 0 };
    int r = dir_list_at(dir_fd, ".", &names);
    if (r < 0)
        return error_code(err, r, "list '%s'", path);
    strv_sort(&names);
    for (size_t i = 0; r == 0 && i < names.count; i++) {
        auto_free char *child = path_join(path, names.items[i]);
        r = add_entry(fd, dir_fd, names.items[i], child, err);
    }
    return r;
}

/* AT_FDCWD marks the top, the one place where a link is followed. */
static int add_entry(int fd, int dir_fd, const char *source, const char *path, struct error *err)
{
    bool is_top = dir_fd == AT_FDCWD;
    const char *shown = is_top ? source : path;
    struct stat st;
    if (fstatat(dir_fd, source, &st, is_top ? 0 : AT_SYMLINK_NOFOLLOW) < 0)
        return error_errno(err, "read '%s'", shown);
    int r;
    if (S_ISLNK(st.st_mode)) {
        auto_free char *target = NULL;
        r = link_read_at(dir_fd, source, &target);
        r = r < 0 ? r : archive_add_link(fd, path, target);
        return r < 0 ? error_code(err, r, "copy '%s'", shown) : 0;
    }
    if (!S_ISREG(st.st_mode) && !S_ISDIR(st.st_mode))
        return is_top ? error_set(err, EINVAL, "'%s' is not a file or folder", shown) : 0;
    auto_close int source_fd =
        openat(dir_fd, source, O_RDONLY | O_NONBLOCK | O_CLOEXEC | (is_top ? 0 : O_NOFOLLOW));
    if (source_fd < 0)
        return error_errno(err, "read '%s'", shown);
    if (S_ISREG(st.st_mode))
        r = archive_add_file(fd, path, st.st_mode, source_fd);
    else
        r = *path ? archive_add_folder(fd, path, st.st_mode) : 0;
    if (r < 0)
        return error_code(err, r, "copy '%s'", shown);
    return S_ISDIR(st.st_mode) ? add_children(fd, source_fd, path, err) : 0;
}

int archive_pack_tree(int fd, const char *source, const char *name, struct error *err)
{
    int r = add_entry(fd, AT_FDCWD, source, name, err);
    if (r == 0 && (r = archive_finish(fd)) < 0)
        return error_code(err, r, "send '%s'", source);
    return r;
}
