#include "base/error.h"
#include "base/io.h"
#include "unit.h"
#include "workspace/content.h"
#include "workspace/ignore.h"
#include "workspace/index.h"
#include "workspace/repository.h"
#include "workspace/stamp.h"

#define HELLO_SHA1 "ce013625030ba8dba906f756967f9e9ca394464a"
#define EMPTY_TREE_SHA256 "6ef19b41225c5369f1c104d45d8d85efa9b057b53b14b4b9b939dd74decc5321"

static void ids_are_gits(void **state)
{
    (void)state;
    struct object_id id = object_hash_data(OBJECT_SHA256, "tree", "", 0);
    assert_string_equal(object_id_to_hex(OBJECT_SHA256, &id).text, EMPTY_TREE_SHA256);
    auto_close int fd = content_open_bytes("hello\nmore", 10);
    assert_int_equal(object_hash_start(OBJECT_SHA1, fd, -EBADF, 6, &id), 0);
    assert_string_equal(object_id_to_hex(OBJECT_SHA1, &id).text, HELLO_SHA1);
    assert_int_equal(object_hash_start(OBJECT_SHA1, fd, -EBADF, 11, &id), -ESTALE);
    assert_true(object_id_from_hex(OBJECT_SHA1, HELLO_SHA1, &id));
    assert_false(object_id_from_hex(OBJECT_SHA256, HELLO_SHA1, &id));
}

static void a_fresh_stamp_proves_nothing(void **state)
{
    (void)state;
    struct stat fine = { .st_ino = 1, .st_ctim = { 100, 500 } };
    struct stat coarse = { .st_ino = 1, .st_ctim = { 100, 0 } };
    const struct {
        const struct stat *st;
        int64_t started_ms;
        bool holds;
    } cases[] = {
        { &fine, 100001, false },
        { &fine, 100100, true },
        { &coarse, 101500, false },
        { &coarse, 102500, true },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct stamp stamp = stamp_of(cases[i].st, cases[i].started_ms * 1000 * 1000);
        assert_int_equal(stamp_holds(&stamp, &stamp), cases[i].holds);
    }
}

static void every_spelling_of_dot_git_is_reserved(void **state)
{
    (void)state;
    const char *reserved[] = {
        ".git", ".GiT", "git~1", ".git. .", ".git:x", "a\\.git", ".redil-1"
    };
    const char *ordinary[] = { ".github", ".gitignore", "git", "a.git", "git~12", ".gitmodules" };
    for (size_t i = 0; i < ARRAY_LEN(reserved); i++)
        assert_true(name_is_reserved(reserved[i], false));
    for (size_t i = 0; i < ARRAY_LEN(ordinary); i++)
        assert_false(name_is_reserved(ordinary[i], false));
    assert_true(name_is_reserved(".gitmodules", true));
}

static void a_folder_is_hidden_when_all_it_could_hold_is(void **state)
{
    (void)state;
    auto_strv struct strv hide = { 0 };
    strv_split(&hide, "a/** b/*.key", " ");
    assert_true(path_is_hidden(&hide, "a", true));
    assert_true(path_is_hidden(&hide, "a/x/y", false));
    assert_true(path_is_hidden(&hide, "b/x.key/y", false));
    assert_false(path_is_hidden(&hide, "a", false));
    assert_false(path_is_hidden(&hide, "b", true));
}

static void urls_lose_their_credentials(void **state)
{
    (void)state;
    assert_owned_string(url_without_credentials("https://u:p@ss@h/a@b?t=1"), "https://h/a@b");
    assert_owned_string(url_without_credentials("https://token@h"), "https://h");
    assert_owned_string(url_without_credentials("git@h:a/b.git"), "git@h:a/b.git");
}

static void an_index_reads_back_whole_or_not_at_all(void **state)
{
    (void)state;
    auto_index struct index written = { .hash = OBJECT_SHA256 };
    index_append(&written, "a.c", 3)->version =
        (struct file_version){ MODE_FILE, object_hash_data(OBJECT_SHA256, "blob", "", 0) };
    index_append(&written, "a/b", 3)->skip_worktree = true;
    auto_buf struct buf data = { 0 };
    index_serialize(&written, &(struct buf){ 0 }, &data);
    struct error err;
    for (size_t len = 0; len <= data.len; len++) {
        auto_index struct index read = { .hash = OBJECT_SHA1 };
        unlink("index");
        assert_int_equal(file_write_at(AT_FDCWD, "index", 0600, data.data, len), 0);
        assert_int_equal(index_read_any(".", &read, &err), len < data.len ? -EBADMSG : 0);
        if (len < data.len)
            continue;
        assert_true(index_find(&read, "a/b")->skip_worktree);
        assert_true(index_has_beneath(&read, "a"));
        assert_false(index_has_beneath(&read, "a.c"));
        assert_null(index_find(&read, "a"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ids_are_gits),
        cmocka_unit_test(a_fresh_stamp_proves_nothing),
        cmocka_unit_test(every_spelling_of_dot_git_is_reserved),
        cmocka_unit_test(a_folder_is_hidden_when_all_it_could_hold_is),
        cmocka_unit_test(urls_lose_their_credentials),
        scratch_test(an_index_reads_back_whole_or_not_at_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
