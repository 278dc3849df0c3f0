/* The archive reader, against streams that an honest writer would never send. */
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/io.h"
#include "unit.h"
#include "wire/archive.h"

static int new_stream(void)
{
    assert_int_equal(mkdir("root", 0755), 0);
    assert_int_equal(mkdir("outside", 0755), 0);
    assert_int_equal(file_write_at(AT_FDCWD, "root/old", 0644, "old", 3), 0);
    return memfd_create("stream", MFD_CLOEXEC);
}

static void add_text(int fd, const char *path, const char *text)
{
    auto_close int content_fd = memfd_create("content", MFD_CLOEXEC);
    assert_int_equal(fd_write_all(content_fd, text, strlen(text)), 0);
    assert_int_equal(archive_add_file(fd, path, 04755, content_fd), 0);
}

static int extract(int fd, struct archive_rules rules)
{
    auto_close int root_fd = open("root", O_PATH | O_CLOEXEC);
    struct error err;
    lseek(fd, 0, SEEK_SET);
    return archive_extract(fd, root_fd, &rules, &err);
}

static void assert_untouched(void)
{
    auto_strv struct strv names = { 0 };
    assert_int_equal(dir_list_at(AT_FDCWD, "root", &names), 0);
    assert_int_equal(dir_list_at(AT_FDCWD, "outside", &names), 0);
    assert_int_equal(names.count, 1);
    auto_buf struct buf text = { 0 };
    assert_int_equal(file_read_at(AT_FDCWD, "root/old", 9, &text), 0);
    assert_string_equal(buf_str(&text), "old");
}

static void a_whole_stream_lands_without_set_id_bits(void **state)
{
    (void)state;
    auto_close int fd = new_stream();
    add_text(fd, "a/b", "new");
    archive_finish(fd);
    assert_int_equal(extract(fd, (struct archive_rules){ .only_name = "a" }), 0);
    struct stat st;
    assert_int_equal(stat("root/a/b", &st), 0);
    assert_int_equal(st.st_mode & 07100, 0100);
}

static void a_stream_cut_anywhere_changes_nothing(void **state)
{
    (void)state;
    auto_close int fd = new_stream();
    add_text(fd, "old", "new");
    archive_add_link(fd, "link", "old");
    archive_finish(fd);
    for (off_t len = lseek(fd, 0, SEEK_END) - 1; len >= 0; len--) {
        assert_int_equal(ftruncate(fd, len), 0);
        assert_int_equal(extract(fd, (struct archive_rules){ 0 }), -EBADMSG);
        assert_untouched();
    }
}

static void no_path_leaves_the_root(void **state)
{
    (void)state;
    auto_close int fd = new_stream();
    static const char *const paths[] = { "../outside/x", "a/../../outside/x", "link/x" };
    for (size_t i = 0; i < ARRAY_LEN(paths); i++) {
        lseek(fd, 0, SEEK_SET);
        add_text(fd, "old", "new");
        archive_add_link(fd, "link", "../outside");
        add_text(fd, paths[i], "escaped");
        archive_finish(fd);
        assert_true(extract(fd, (struct archive_rules){ 0 }) < 0);
        assert_untouched();
    }
}

static void a_failed_commit_restores_folders_too(void **state)
{
    (void)state;
    auto_close int fd = new_stream();
    assert_int_equal(mkdir("root/empty", 0755) | mkdir("root/replaced", 0755), 0);
    archive_add_folder(fd, "new/deep", 0755);
    add_text(fd, "empty/file", "new");
    add_text(fd, "replaced", "new");
    add_text(fd, "old/beneath-a-file", "new");
    archive_finish(fd);
    assert_int_equal(extract(fd, (struct archive_rules){ 0 }), -ENOTDIR);
    assert_int_equal(rmdir("root/empty") | rmdir("root/replaced"), 0);
    assert_untouched();
}

static void the_rules_bind(void **state)
{
    (void)state;
    auto_close int fd = new_stream();
    archive_add_removal(fd, "old");
    archive_finish(fd);
    assert_int_equal(extract(fd, (struct archive_rules){ .only_additions = true }), -EBADMSG);
    assert_int_equal(extract(fd, (struct archive_rules){ .only_name = "ol" }), -EBADMSG);
    assert_int_equal(extract(fd, (struct archive_rules){ .max_bytes = 1 }), -EFBIG);
    assert_untouched();
    assert_int_equal(extract(fd, (struct archive_rules){ 0 }), 0);
    assert_int_equal(access("root/old", F_OK), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_whole_stream_lands_without_set_id_bits),
        scratch_test(a_stream_cut_anywhere_changes_nothing),
        scratch_test(no_path_leaves_the_root),
        scratch_test(a_failed_commit_restores_folders_too),
        scratch_test(the_rules_bind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
