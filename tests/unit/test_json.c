#include "base/error.h"
#include "base/io.h"
#include "base/json.h"
#include "unit.h"

static char *dumped(const json_t *value)
{
    struct buf text = { 0 };
    json_add_to_buf(&text, value);
    return buf_take(&text);
}

static void text_keeps_its_exact_bytes_beside_it(void **state)
{
    (void)state;
    auto_json json_t *object = json_object();
    json_set_text(object, "clean", "a\n");
    json_set_text(object, "none", NULL);
    json_set_text(object, "odd", "\xff");
    json_set_texts(object, "argv", (const char *[]){ "a", "\xff", NULL });
    assert_owned_string(
        dumped(object),
        "{\"clean\":\"a\\n\",\"none\":null,\"odd\":\"\ufffd\",\"odd_base64\":"
        "\"/w==\",\"argv\":[\"a\",\"\ufffd\"],\"argv_base64\":[\"YQ==\",\"/w==\"]}");
}

static void every_byte_survives_being_stored(void **state)
{
    (void)state;
    auto_strv struct strv names = { 0 };
    for (int byte = 1; byte < 256; byte++)
        strv_add_owned(&names, xasprintf("%.*s%c", byte % 3, "ab", byte));
    auto_json json_t *saved = json_pack("{s:i, s:o}", "format", 1, "all", json_bytes_list(&names));
    auto_json json_t *loaded = NULL;
    struct error err;
    assert_int_equal(json_save_stored(AT_FDCWD, "file", saved, false, &err), 0);
    assert_int_equal(json_load_stored(AT_FDCWD, "file", 1, &loaded, &err), 0);
    auto_strv struct strv again = { 0 };
    json_get_bytes_list(loaded, "all", &again);
    assert_int_equal(again.count, names.count);
    for (size_t i = 0; i < names.count; i++)
        assert_string_equal(again.items[i], names.items[i]);
}

static void getters_take_other_types_as_missing(void **state)
{
    (void)state;
    auto_json json_t *object = json_pack("{s:i, s:i, s:s, s:b, s:{s:s}}", "plus", 5, "minus", -5,
                                         "word", "true", "yes", 1, "broken", "base64", "!!");
    assert_int_equal(json_get_uint(object, "plus"), 5);
    assert_int_equal(json_get_uint(object, "minus"), 0);
    assert_int_equal(json_get_uint(object, "word"), 0);
    assert_true(json_get_bool(object, "yes"));
    assert_false(json_get_bool(object, "word"));
    assert_string_equal(json_get_str(object, "word"), "true");
    assert_string_equal(json_get_str(object, "plus"), "");
    assert_string_equal(json_get_str(NULL, "word"), "");
    assert_null(json_get_bytes(object, "broken"));
}

static void an_error_crosses_whole(void **state)
{
    (void)state;
    struct error sent;
    struct error received;
    error_format(&sent, ENOSPC, 0, "write '\xff%%s'");
    error_hint(&sent, "free some space");
    auto_json json_t *object = json_from_error(&sent);
    assert_int_equal(json_to_error(object, &received), -ENOSPC);
    assert_string_equal(received.text, sent.text);
    assert_string_equal(received.hint, sent.hint);
    assert_int_equal(json_to_error(NULL, &received), -EIO);
}

static void a_stored_file_is_whole_and_not_newer(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        int result;
    } cases[] = {
        { "{\"format\":1}", 0 },
        { "{\"format\":2}", 0 },
        { "{\"format\":3}", -EPROTONOSUPPORT },
        { "", -EBADMSG },
        { "{}", -EBADMSG },
        { "[1]", -EBADMSG },
        { "{\"format\":1", -EBADMSG },
        { "{\"format\":1,\"format\":1}", -EBADMSG },
    };
    struct error err;
    json_t *missing = NULL;
    assert_int_equal(json_load_stored(AT_FDCWD, "file", 2, &missing, &err), -ENOENT);
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        const char *text = cases[i].text;
        auto_json json_t *object = NULL;
        assert_int_equal(file_write_at(AT_FDCWD, "file", 0600, text, strlen(text)), 0);
        assert_int_equal(json_load_stored(AT_FDCWD, "file", 2, &object, &err), cases[i].result);
        assert_int_equal(object != NULL, cases[i].result == 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_keeps_its_exact_bytes_beside_it),
        scratch_test(every_byte_survives_being_stored),
        cmocka_unit_test(getters_take_other_types_as_missing),
        cmocka_unit_test(an_error_crosses_whole),
        scratch_test(a_stored_file_is_whole_and_not_newer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
