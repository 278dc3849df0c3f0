#include "base/io.h"
#include "base/path.h"
#include "unit.h"

static void joins_and_splits(void **state)
{
    (void)state;
    assert_owned_string(path_join("a", "b"), "a/b");
    assert_owned_string(path_join("/", "/b"), "/b");
    assert_owned_string(path_join("", "b"), "b");
    assert_owned_string(path_join("a", ""), "a");
    assert_owned_string(path_parent("a/b"), "a");
    assert_owned_string(path_parent("/a"), "/");
    assert_owned_string(path_parent("a"), "");
    assert_string_equal(path_name("a/b"), "b");
    assert_string_equal(path_name("a"), "a");
}

static void beneath_compares_whole_names(void **state)
{
    (void)state;
    assert_string_equal(path_beneath("/ws/a/b", "/ws"), "a/b");
    assert_string_equal(path_beneath("/ws", "/ws"), "");
    assert_string_equal(path_beneath("/ws", "/"), "ws");
    assert_null(path_beneath("/ws-old/a", "/ws"));
    assert_null(path_beneath("/w", "/ws"));
}

static void normalizes(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        { "/a//b/./c/", "/a/b/c" },
        { "/a/../../b", "/b" },
        { "/a/..", "/" },
        { "a/..", "." },
        { "", "." },
        { "../a/../../b", "../../b" },
        { "a/.../..b", "a/.../..b" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        assert_owned_string(path_normalize(cases[i][0]), cases[i][1]);
}

static void tells_plain_paths(void **state)
{
    (void)state;
    static const char *const tricky[] = { "", "/a", "a/", "a//b", ".", "..", "a/./b", "a/../b" };
    for (size_t i = 0; i < ARRAY_LEN(tricky); i++)
        assert_false(path_is_plain(tricky[i]));
    assert_true(path_is_plain("a/.b/.../..c"));
}

static void tells_links_that_may_leave_the_tree(void **state)
{
    (void)state;
    assert_false(path_link_escapes("link", "a/b"));
    assert_false(path_link_escapes("a/b/link", ".././../c"));
    assert_true(path_link_escapes("a/b/link", "../../../c"));
    assert_true(path_link_escapes("link", ".."));
    assert_true(path_link_escapes("a/link", "/a"));
    assert_true(path_link_escapes("a/link", "maybe-a-link/../b"));
}

static void opening_beneath_follows_no_link(void **state)
{
    (void)state;
    assert_int_equal(mkdir_parents(AT_FDCWD, "root/real", 0700), 0);
    assert_int_equal(file_write_at(AT_FDCWD, "root/real/file", 0600, "", 0), 0);
    assert_int_equal(symlink("real", "root/middle"), 0);
    assert_int_equal(symlink("real/file", "root/last"), 0);
    auto_close int root_fd = open("root", O_PATH | O_CLOEXEC);
    auto_close int fd = open_beneath(root_fd, "real/file", O_RDONLY, 0);
    assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
    assert_int_equal(open_beneath(root_fd, "last", O_RDONLY, 0), -ELOOP);
    assert_int_equal(open_beneath(root_fd, "middle/file", O_RDONLY, 0), -ELOOP);
    assert_int_equal(open_beneath(root_fd, "../root/real/file", O_RDONLY, 0), -EXDEV);
    assert_int_equal(open_beneath(root_fd, "/", O_RDONLY, 0), -EXDEV);
}

static void making_folders_beneath_follows_no_link(void **state)
{
    (void)state;
    auto_close int fd = mkdir_beneath(AT_FDCWD, "a/b/c", 0700);
    assert_true(fd >= 0);
    assert_int_equal(access("a/b/c", F_OK), 0);
    assert_int_equal(symlink("a", "link"), 0);
    assert_int_equal(mkdir_beneath(AT_FDCWD, "link/new", 0700), -ELOOP);
    assert_int_equal(access("a/new", F_OK), -1);
    assert_int_equal(mkdir_parents(AT_FDCWD, "link/new/deeper", 0700), 0);
    assert_int_equal(access("a/new/deeper", F_OK), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(joins_and_splits),
        cmocka_unit_test(beneath_compares_whole_names),
        cmocka_unit_test(normalizes),
        cmocka_unit_test(tells_plain_paths),
        cmocka_unit_test(tells_links_that_may_leave_the_tree),
        scratch_test(opening_beneath_follows_no_link),
        scratch_test(making_folders_beneath_follows_no_link),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
