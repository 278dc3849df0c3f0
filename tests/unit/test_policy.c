/* Reading, merging and bounding, on texts. tests/e2e/test_policy.py has files and trust. */
#include "base/error.h"
#include "base/glob.h"
#include "base/text.h"
#include "policy/settings.h"
#include "unit.h"

struct layers {
    const char *user, *file, *ceiling;
    struct policy_flags flags;
};

static int read_text(struct settings *settings, enum layer layer, const char *name,
                     const char *text, struct error *err)
{
    if (!text)
        return 0;
    auto_buf struct buf bytes = { 0 };
    buf_add_str(&bytes, text);
    return settings_read_text(settings, &(struct origin){ layer, name, "/", "/ws" }, &bytes, err);
}

static int merge(const struct layers *layers, struct policy *ret_policy, struct error *err)
{
    auto_settings struct settings settings = { 0 };
    auto_settings struct settings ceiling = { 0 };
    int r = read_text(&ceiling, LAYER_CEILING, "ceiling", layers->ceiling, err);
    if (r < 0 || (r = read_text(&settings, LAYER_USER, "user", layers->user, err)) < 0 ||
        (r = read_text(&settings, LAYER_FILE, "file", layers->file, err)) < 0 ||
        (r = settings_read_flags(&settings, &layers->flags, err)) < 0 ||
        (r = settings_finish(&settings, &ceiling, err)) < 0)
        return r;
    settings_to_policy(&settings, ret_policy);
    return 0;
}

static struct policy accepted(struct layers layers)
{
    struct policy policy = { 0 };
    struct error err;
    if (merge(&layers, &policy, &err) < 0)
        fail_msg("%s", err.text);
    return policy;
}

static struct error refused(struct layers layers)
{
    auto_policy struct policy policy = { 0 };
    struct error err = { 0 };
    if (merge(&layers, &policy, &err) == 0)
        fail_msg("accepted: %s", layers.file ? layers.file : "the flags");
    return err;
}

static char *joined(const struct strv *list)
{
    struct buf text = { 0 };
    for (size_t i = 0; i < list->count; i++)
        buf_printf(&text, "%s%s", i ? " " : "", list->items[i]);
    return buf_take(&text);
}

static void no_layer_gives_the_defaults(void **state)
{
    (void)state;
    auto_policy struct policy policy = accepted((struct layers){ .file = "# nothing\n" });
    assert_string_equal(policy.profile, "default");
    assert_true(policy.full_history && !policy.copy_mode && !policy.has_scope);
    assert_owned_string(joined(&policy.share), "**/node_modules **/.venv");
    assert_int_equal(policy.limits.value[LIMIT_PROCESSES], 4096);
    assert_int_equal(policy.limits.value[LIMIT_DISK], UINT64_C(20) << 30);
    assert_int_equal(policy.limits.value[LIMIT_TIMEOUT], 3600000);
    assert_int_equal(policy.limits.chosen, 0);
}

static void lists_add_up_but_three_replace(void **state)
{
    (void)state;
    auto_policy struct policy policy = accepted((struct layers){
        .user = "{require: [disk], caches: [go], tests: [a], env: {A: 1, B: 1},"
                " workspace: {hide: [/a], scope: [a], share: [a]},"
                " mounts: [{from: /a, to: /x}, {from: /b}]}",
        .file = "{require: [memory], caches: [npm, go], tests: [b], env: {B: 2},"
                " workspace: {hide: [/b], scope: [], share: [b]}, mounts: [{from: c, to: /x/}]}",
    });
    assert_int_equal(policy.require, 1U << CONTROL_DISK | 1U << CONTROL_MEMORY);
    assert_owned_string(joined(&policy.caches), "go npm");
    assert_owned_string(joined(&policy.hide), "a b");
    assert_owned_string(joined(&policy.env), "A=1 B=2");
    assert_owned_string(joined(&policy.tests), "b");
    assert_owned_string(joined(&policy.share), "b");
    assert_true(policy.has_scope && policy.scope.count == 0);
    auto_strv struct strv mounts = { 0 };
    for (size_t i = 0; i < policy.mount_count; i++)
        strv_add_owned(&mounts, xasprintf("%s:%s", policy.mounts[i].from, policy.mounts[i].to));
    assert_owned_string(joined(&mounts), "/c:/x /b:/b");
}

static void flags_lie_over_files(void **state)
{
    (void)state;
    struct layers layers = {
        .file = "{limits: {memory: 1G, stall: 1m}, env: {A: file}, tests: [a]}",
        .flags = { .limits[LIMIT_MEMORY] = "2G",
                   .env = { (char *[]){ "A=b=c", "PASSED_ON" }, 2 },
                   .tests = { (char *[]){ "b" }, 1 } },
    };
    assert_contains(refused(layers).text, "--env: PASSED_ON is not set");
    setenv("PASSED_ON", "mine", 1);
    auto_policy struct policy policy = accepted(layers);
    assert_int_equal(policy.limits.value[LIMIT_MEMORY], UINT64_C(2) << 30);
    assert_int_equal(policy.limits.chosen, 1U << LIMIT_MEMORY | 1U << LIMIT_STALL);
    assert_owned_string(joined(&policy.env), "A=b=c PASSED_ON=mine");
    assert_owned_string(joined(&policy.tests), "b");
    layers.flags.limits[LIMIT_MEMORY] = "512";
    assert_contains(refused(layers).text, "--memory: '512' is too small");
}

static void hiding_drops_history_unless_it_is_asked_for(void **state)
{
    (void)state;
    struct layers layers = { .file = "workspace: {hide: [a]}" };
    auto_policy struct policy hidden = accepted(layers);
    layers.user = "workspace: {history: full}";
    auto_policy struct policy asked = accepted(layers);
    assert_true(!hidden.full_history && asked.full_history);
}

static void only_hide_floats_as_gitignore_does(void **state)
{
    (void)state;
    static const struct {
        const char *pattern, *path;
        bool hidden, in_scope;
    } cases[] = {
        { "*.pem", "a.pem", true, true },     { "*.pem", "x/a.pem", true, false },
        { "keys/", "x/keys/a", true, false }, { "/keys", "x/keys", false, false },
        { "./keys", "keys/a", true, true },   { "a/b", "x/a/b", false, false },
        { "**/b", "x/a/b", true, true },      { "**", "x/a", true, true },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        auto_free char *text = xasprintf("workspace: {hide: ['%s'], scope: ['%s']}",
                                         cases[i].pattern, cases[i].pattern);
        auto_policy struct policy policy = accepted((struct layers){ .file = text });
        if (glob_covers(strv_array(&policy.hide)[0], cases[i].path) != cases[i].hidden ||
            glob_covers(strv_array(&policy.scope)[0], cases[i].path) != cases[i].in_scope)
            fail_msg("'%s' against '%s'", cases[i].pattern, cases[i].path);
    }
}

static void a_pattern_that_would_match_nothing_is_refused(void **state)
{
    (void)state;
    static const char *const patterns[] = { "",   ".",     "!a",   "../a",      "a\\b",   "[a",
                                            "a ", "/ws/a", "~/.a", "*.{key,x}", ".git/**" };
    for (size_t i = 0; i < ARRAY_LEN(patterns); i++) {
        auto_free char *text = xasprintf("workspace: {hide: ['%s']}", patterns[i]);
        struct error err = refused((struct layers){ .file = text });
        assert_contains(err.text, "file:1: workspace.hide: the pattern");
        assert_true(err.hint[0]);
    }
}

static void each_mistake_is_named(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        { "version: 2", "file:1: version: '2' is not a version" },
        { "- a", "file:1: expected a map, found a list" },
        { "limits:\n  memory:4G", "file:1: limits: expected a map" },
        { "limits:\n\tmemory: 4G", "file:2: limits: a tab" },
        { "limits: {timeout: 0}", "limits.timeout: '0' is too small" },
        { "limits: {processes: 99999999}", "limits.processes: '99999999' is too large" },
        { "require: [memroy]", "require: 'memroy' is not a known value" },
        { "tests: [' ']", "tests: an empty command" },
        { "tests:\n- echo a: b", "file:2: tests: expected a single value, found a map" },
        { "tests: [\u201cmake\u201d]", "tests: a smart quote" },
        { "env: {A-B: c}", "env: 'A-B' is not a variable's name" },
        { "env: {A: }", "env: 'A' needs a single value" },
        { "env: {A: \"\\0\"}", "env.A: a NUL byte" },
        { "\nenv: {A: \xe9, B: c}", "file:2: not UTF-8" },
        { "mounts: [{to: /a}]", "mounts: 'from' is missing" },
        { "mounts:\n- from: /a\n  too: /b", "file:3: mounts: unknown key 'too'" },
        { "mounts: [{from: /a, to: b}]", "not an absolute path" },
        { "mounts: [{from: /a, to: /b/..}]", "over '/'" },
        { "tests: &a [x]", "anchors" },
        { "tests: !!seq [x]", "tags" },
        { "tests: [x]\n---\ntests: [y]", "file:2: a second YAML document" },
        { "tests: [[[[[[[[[[[[[[[[[[[[x]]]]]]]]]]]]]]]]]]]]", "nested too deeply" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct error err = refused((struct layers){ .file = cases[i][0] });
        assert_contains(err.text, cases[i][1]);
    }
}

static void a_file_cut_inside_a_value_is_refused(void **state)
{
    (void)state;
    static const char text[] = "version: 1\nworkspace: {hide: [\"a/**\", 'b'], mode: copy}";
    for (size_t len = (size_t)(strchr(text, '{') - text) + 1; len < strlen(text); len++) {
        auto_free char *cut = xstrndup(text, len);
        struct error err = refused((struct layers){ .file = cut });
        assert_contains(err.text, "file:2: workspace");
    }
    auto_policy struct policy whole = accepted((struct layers){ .file = text });
    assert_true(whole.copy_mode);
}

static void the_ceiling_lowers_and_never_raises(void **state)
{
    (void)state;
    auto_policy struct policy policy = accepted((struct layers){
        .ceiling = "{limits: {memory: 1G, timeout: 1m, log: 9G}, require: [disk], tests: [lint],"
                   " workspace: {scope: [src], share: ['**/.venv']}}",
        .file = "{require: [], tests: [unit]}",
        .flags.limits[LIMIT_MEMORY] = "2G",
    });
    assert_int_equal(policy.limits.value[LIMIT_MEMORY], 1 << 30);
    assert_int_equal(policy.limits.value[LIMIT_TIMEOUT], 60000);
    assert_int_equal(policy.limits.value[LIMIT_LOG], 1 << 30);
    assert_int_equal(policy.ceiling[LIMIT_TIMEOUT], 60000);
    assert_int_equal(policy.ceiling[LIMIT_STALL], 0);
    assert_int_equal(policy.require, 1U << CONTROL_DISK);
    assert_owned_string(joined(&policy.tests), "unit lint");
    assert_owned_string(joined(&policy.scope), "src");
    assert_owned_string(joined(&policy.share), "**/.venv");
}

static void what_is_asked_for_must_lie_within_the_ceiling(void **state)
{
    (void)state;
    static const char ceiling[] = "{workspace: {scope: [src/**, '*.md'], share: []}, caches: [go],"
                                  " mounts: [{from: /usr, to: /opt}]}";
    static const char *const within_and_not[][2] = {
        { "workspace: {scope: [src/a/*.c]}", "workspace: {scope: [src-old/a]}" },
        { "workspace: {scope: [a.md]}", "workspace: {scope: ['*']}" },
        { "workspace: {scope: [src/**]}", "workspace: {scope: ['**/src/a']}" },
        { "workspace: {share: []}", "workspace: {share: [.env]}" },
        { "caches: [go]", "caches: [npm]" },
        { "mounts: [{from: /usr/lib, to: /opt/a}]", "mounts: [{from: /usr/../etc, to: /opt/a}]" },
        { "mounts: [{from: /usr, to: /opt}]", "mounts: [{from: /usr, to: /srv}]" },
    };
    for (size_t i = 0; i < ARRAY_LEN(within_and_not); i++) {
        auto_policy struct policy policy =
            accepted((struct layers){ .file = within_and_not[i][0], .ceiling = ceiling });
        struct error err =
            refused((struct layers){ .file = within_and_not[i][1], .ceiling = ceiling });
        assert_int_equal(err.code, EPERM);
        assert_true(text_starts_with(err.text, "file:1: "));
    }
}

static void the_stored_form_reads_back_or_is_refused(void **state)
{
    (void)state;
    auto_policy struct policy policy = accepted((struct layers){
        .file = "{workspace: {scope: [], hide: [a]}, require: [disk], mounts: [{from: /a}]}",
        .ceiling = "limits: {stall: 1m}",
        .flags.env = { (char *[]){ "ODD=\xff" }, 1 },
    });
    auto_json json_t *stored = policy_to_json(&policy);
    auto_policy struct policy again = { 0 };
    struct error err;
    assert_int_equal(policy_from_json(stored, &again, &err), 0);
    assert_true(again.has_scope);
    assert_owned_string(joined(&again.env), "ODD=\xff");
    assert_memory_equal(again.ceiling, policy.ceiling, sizeof(policy.ceiling));

    for (void *at = json_object_iter(stored); at; at = json_object_iter_next(stored, at)) {
        auto_json json_t *damaged = json_deep_copy(stored);
        json_object_del(damaged, json_object_iter_key(at));
        assert_int_equal(policy_from_json(damaged, &again, &err), -EBADMSG);
    }
    json_set_uint(stored, "format", POLICY_FORMAT + 1);
    assert_int_equal(policy_from_json(stored, &again, &err), -EPROTONOSUPPORT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_layer_gives_the_defaults),
        cmocka_unit_test(lists_add_up_but_three_replace),
        cmocka_unit_test(flags_lie_over_files),
        cmocka_unit_test(hiding_drops_history_unless_it_is_asked_for),
        cmocka_unit_test(only_hide_floats_as_gitignore_does),
        cmocka_unit_test(a_pattern_that_would_match_nothing_is_refused),
        cmocka_unit_test(each_mistake_is_named),
        cmocka_unit_test(a_file_cut_inside_a_value_is_refused),
        cmocka_unit_test(the_ceiling_lowers_and_never_raises),
        cmocka_unit_test(what_is_asked_for_must_lie_within_the_ceiling),
        cmocka_unit_test(the_stored_form_reads_back_or_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
