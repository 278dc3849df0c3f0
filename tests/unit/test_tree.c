#include <sys/resource.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/path.h"
#include "unit.h"

enum {
    FILE_BYTES = 256 * 1024
};

static void make_file(const char *path)
{
    auto_free char *parent = path_parent(path);
    auto_free unsigned char *data = xcalloc(FILE_BYTES, 1);
    /* Random, so that a file system which compresses still spends the blocks. */
    unsigned short seed[3] = { 1, 2, 3 };
    for (size_t i = 0; i < FILE_BYTES; i++)
        data[i] = (unsigned char)nrand48(seed);
    assert_int_equal(mkdir_parents(AT_FDCWD, parent, 0700), 0);
    assert_int_equal(file_write_at(AT_FDCWD, path, 0600, data, FILE_BYTES), 0);
}

static bool exists(const char *path)
{
    struct stat st;
    return lstat(path, &st) == 0;
}

static void lists_names_but_not_through_a_link(void **state)
{
    (void)state;
    make_file("top/.hidden");
    make_file("top/folder/deeper");
    auto_strv struct strv names = { 0 };
    assert_int_equal(dir_list_at(AT_FDCWD, "top", &names), 0);
    strv_sort(&names);
    assert_int_equal(names.count, 2);
    assert_string_equal(names.items[0], ".hidden");
    assert_string_equal(names.items[1], "folder");
    assert_int_equal(symlink("top", "link"), 0);
    assert_true(dir_list_at(AT_FDCWD, "link", &names) < 0);
    assert_int_equal(dir_list_at(AT_FDCWD, "missing", &names), -ENOENT);
}

static void removal_leaves_what_links_point_to(void **state)
{
    (void)state;
    make_file("outside/canary");
    make_file("top/a/b/file");
    assert_int_equal(symlink("../../outside", "top/a/link"), 0);
    assert_int_equal(symlink("outside", "link"), 0);
    assert_int_equal(mkfifo("top/fifo", 0600), 0);
    assert_int_equal(tree_remove(AT_FDCWD, "top"), 0);
    assert_int_equal(tree_remove(AT_FDCWD, "link"), 0);
    assert_false(exists("top") || exists("link"));
    assert_true(exists("outside/canary"));
}

static void removes_locked_folders_and_missing_ones(void **state)
{
    (void)state;
    make_file("top/locked/read-only/file");
    assert_int_equal(chmod("top/locked/read-only", 0500), 0);
    assert_int_equal(chmod("top/locked", 0), 0);
    assert_int_equal(tree_remove(AT_FDCWD, "top"), 0);
    assert_false(exists("top"));
    assert_int_equal(tree_remove(AT_FDCWD, "top"), 0);
    assert_int_equal(tree_remove(AT_FDCWD, "top/locked"), 0);
}

static void depth_needs_neither_descriptors_nor_a_short_path(void **state)
{
    (void)state;
    auto_close int fd = open(".", O_PATH | O_CLOEXEC);
    for (unsigned depth = 0; depth < 1500; depth++) {
        auto_close int parent_fd = take_fd(&fd);
        fd = mkdir_beneath(parent_fd, "deep", 0700);
        assert_true(fd >= 0);
    }
    fd_close(&fd);
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 64, usual.rlim_max }), 0);
    int r = tree_remove(AT_FDCWD, "deep");
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_int_equal(r, 0);
    assert_false(exists("deep"));
}

static void usage_counts_each_block_once(void **state)
{
    (void)state;
    make_file("outside/file");
    make_file("top/a/file");
    assert_int_equal(link("top/a/file", "top/second-name"), 0);
    assert_int_equal(symlink("../outside", "top/link"), 0);
    auto_close int sparse_fd = open("top/sparse", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    assert_int_equal(ftruncate(sparse_fd, 1 << 30), 0);
    /* Some file systems count blocks only once they are written. */
    auto_close int fd = open("top/a/file", O_RDONLY | O_CLOEXEC);
    assert_int_equal(fsync(fd), 0);
    uint64_t bytes = 0;
    assert_int_equal(tree_usage(AT_FDCWD, "top", &bytes), 0);
    assert_in_range(bytes, FILE_BYTES, FILE_BYTES * 3 / 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(lists_names_but_not_through_a_link),
        scratch_test(removal_leaves_what_links_point_to),
        scratch_test(removes_locked_folders_and_missing_ones),
        scratch_test(depth_needs_neither_descriptors_nor_a_short_path),
        scratch_test(usage_counts_each_block_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
