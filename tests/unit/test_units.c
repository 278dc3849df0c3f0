#include "base/error.h"
#include "base/units.h"
#include "unit.h"

typedef int parser(const char *text, uint64_t *ret_value, struct error *err);

static uint64_t parsed(parser *parse, const char *text)
{
    uint64_t value = 0;
    struct error err;
    if (parse(text, &value, &err) < 0)
        fail_msg("%s", err.text);
    return value;
}

static void assert_refused(parser *parse, int code, const char *const *texts)
{
    for (; *texts; texts++) {
        uint64_t value = 7;
        struct error err;
        if (parse(*texts, &value, &err) != -code || value != 7)
            fail_msg("'%s' was not refused", *texts);
        assert_contains(err.text, *texts);
    }
}

static void reads_sizes(void **state)
{
    (void)state;
    assert_int_equal(parsed(units_parse_size, "100"), 100);
    assert_int_equal(parsed(units_parse_size, "512M"), 512 << 20);
    assert_int_equal(parsed(units_parse_size, "2GiB"), UINT64_C(2) << 30);
    assert_int_equal(parsed(units_parse_size, "1.5g"), 1536 << 20);
    assert_int_equal(parsed(units_parse_size, "4 KB"), 4096);
    assert_refused(units_parse_size, EINVAL,
                   (const char *[]){ "", "G", "-1G", "1,5G", "1.G", "1e3", "1iB", "2GG", NULL });
    assert_refused(units_parse_size, ERANGE,
                   (const char *[]){ "16777216T", "18446744073709551617", NULL });
}

static void reads_times(void **state)
{
    (void)state;
    assert_int_equal(parsed(units_parse_time, "500ms"), 500);
    assert_int_equal(parsed(units_parse_time, "0.25s"), 250);
    assert_int_equal(parsed(units_parse_time, "15m"), 900000);
    assert_int_equal(parsed(units_parse_time, "2h"), 7200000);
    assert_int_equal(parsed(units_parse_time, "7d"), 604800000);
    assert_int_equal(parsed(units_parse_time, "0"), 0);
    assert_refused(units_parse_time, EINVAL,
                   (const char *[]){ "", "30", "1M", "1h30m", "-5s", "s", NULL });
    assert_refused(units_parse_time, ERANGE, (const char *[]){ "999999999999999d", NULL });
}

static void reads_counts_and_fractions(void **state)
{
    (void)state;
    assert_int_equal(parsed(units_parse_count, "010"), 10);
    assert_refused(units_parse_count, EINVAL, (const char *[]){ "", "1.0", "-1", "4k", NULL });
    assert_int_equal(parsed(units_parse_fraction, "2"), 2000);
    assert_int_equal(parsed(units_parse_fraction, "0.33333333333333333333333333"), 333);
    assert_refused(units_parse_fraction, EINVAL, (const char *[]){ "", ".", "0,5", "2x", NULL });
}

static void spells_briefly(void **state)
{
    (void)state;
    assert_string_equal(units_size(1536 << 20).text, "1536M");
    assert_string_equal(units_size_about(1536 << 20).text, "1.5G");
    assert_string_equal(units_time(90000).text, "90s");
    assert_string_equal(units_time_about(90000).text, "1.5m");
    assert_string_equal(units_fraction(500).text, "0.5");
}

static void a_spelling_reads_back_the_same(void **state)
{
    (void)state;
    unsigned short seed[3] = { 1, 2, 3 };
    for (unsigned i = 0; i < 5000; i++) {
        uint64_t value = (uint64_t)nrand48(seed) >> (i % 32);
        uint64_t size = value << (i % 31);
        uint64_t ms = value * (i % 2 ? 1000 : 1);
        assert_int_equal(parsed(units_parse_size, units_size(size).text), size);
        assert_int_equal(parsed(units_parse_time, units_time(ms).text), ms);
        assert_int_equal(parsed(units_parse_fraction, units_fraction(value).text), value);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_sizes),
        cmocka_unit_test(reads_times),
        cmocka_unit_test(reads_counts_and_fractions),
        cmocka_unit_test(spells_briefly),
        cmocka_unit_test(a_spelling_reads_back_the_same),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
