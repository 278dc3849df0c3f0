#include <fnmatch.h>

#include "base/buf.h"
#include "base/glob.h"
#include "unit.h"

static void patterns_read_as_in_git(void **state)
{
    (void)state;
    static const struct {
        const char *pattern, *path;
        bool matches, covers;
    } cases[] = {
        { "a", "a", true, true },
        { "a", "a/b", false, true },
        { "ws", "ws-old/a", false, false },
        { "*.c", "main.c", true, true },
        { "*.c", "src/main.c", false, false },
        { "*", ".env", true, true },
        { "a?b", "a/b", false, false },
        { "a**b", "a/b", false, false },
        { "**/key", "key", true, true },
        { "**/key", "a/b/key", true, true },
        { "**/key", "a/key/b", false, true },
        { "**/key", "monkey", false, false },
        { "a/**", "a", false, false },
        { "a/**", "a/b/c", true, true },
        { "a/**/b/c", "a/b/b/c", true, true },
        { "a/**/z", "b/a/z", false, false },
        { "[a-c][!0-9]", "bx", true, true },
        { "[a-c][!0-9]", "b1", false, false },
        { "[]]", "]", true, true },
        { "[[:digit:]]", "7", true, true },
        { "[ab", "a", false, false },
        { "\\*", "*", true, true },
        { "\\*", "a", false, false },
        { "a\\", "a\\", false, false },
        { "?\n*", "\xff\n", true, true },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        if (glob_match(cases[i].pattern, cases[i].path) != cases[i].matches ||
            glob_covers(cases[i].pattern, cases[i].path) != cases[i].covers)
            fail_msg("'%s' against '%s'", cases[i].pattern, cases[i].path);
}

static void a_walk_can_skip_folders_out_of_reach(void **state)
{
    (void)state;
    assert_true(glob_reaches_beneath("a/b/*.c", ""));
    assert_true(glob_reaches_beneath("a/b/*.c", "a/b"));
    assert_true(glob_reaches_beneath("a/**/z", "a/x/y"));
    assert_false(glob_reaches_beneath("a/b/*.c", "a/c"));
    assert_false(glob_reaches_beneath("a/b", "a/b"));
}

static void add_random_path(struct buf *out, const char *const *pieces, size_t count,
                            unsigned short *seed)
{
    for (long names = 1 + nrand48(seed) % 2; names > 0; names--) {
        for (long length = 1 + nrand48(seed) % 3; length > 0; length--)
            buf_add_str(out, pieces[(size_t)nrand48(seed) % count]);
        buf_add_str(out, names > 1 ? "/" : "");
    }
}

static void single_stars_agree_with_libc(void **state)
{
    (void)state;
    static const char *const pieces[] = { "a", "b", "*", "?", "[ab]", "[!a]", "\\a" };
    unsigned short seed[3] = { 1, 2, 3 };
    unsigned matched = 0;
    for (unsigned i = 0; i < 20000; i++) {
        auto_buf struct buf pattern = { 0 };
        auto_buf struct buf path = { 0 };
        add_random_path(&pattern, pieces, ARRAY_LEN(pieces), seed);
        add_random_path(&path, pieces, 2, seed);
        if (strstr(buf_str(&pattern), "**"))
            continue;
        bool expected = fnmatch(buf_str(&pattern), buf_str(&path), FNM_PATHNAME) == 0;
        if (glob_match(buf_str(&pattern), buf_str(&path)) != expected)
            fail_msg("'%s' against '%s'", buf_str(&pattern), buf_str(&path));
        matched += expected;
    }
    assert_in_range(matched, 500, 19500);
}

/* A matcher that backtracked freely would never finish these. */
static void many_stars_still_finish(void **state)
{
    (void)state;
    auto_buf struct buf stars = { 0 };
    auto_buf struct buf name = { 0 };
    auto_buf struct buf spans = { 0 };
    auto_buf struct buf path = { 0 };
    for (unsigned i = 0; i < 100; i++) {
        buf_add_str(&stars, "*a");
        buf_add_str(&name, "aaa");
        buf_add_str(&spans, "**/a/");
        buf_add_str(&path, "a/a/a/");
    }
    buf_add_str(&stars, "b");
    buf_add_str(&spans, "b");
    buf_add_str(&path, "c");
    assert_false(glob_match(buf_str(&stars), buf_str(&name)));
    assert_false(glob_match(buf_str(&spans), buf_str(&path)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(patterns_read_as_in_git),
        cmocka_unit_test(a_walk_can_skip_folders_out_of_reach),
        cmocka_unit_test(single_stars_agree_with_libc),
        cmocka_unit_test(many_stars_still_finish),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
