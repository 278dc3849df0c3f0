#include "cli/results.h"

#include "base/text.h"

int results_conclude(const json_t *result, bool as_json)
{
    if (as_json)
        cli_print_json(result);
    else if (*json_get_str(result, "message"))
        cli_say("%s", json_get_str(result, "message"));
    return (int)json_get_uint(result, "exit_code");
}

size_t results_explain_tests(const json_t *tests, bool quiet)
{
    size_t failed = 0;
    for (size_t i = 0; i < json_array_size(tests); i++) {
        const json_t *test = json_array_get(tests, i);
        if (json_get_bool(test, "passed"))
            continue;
        failed++;
        const char *message = json_get_str(test, "message");
        if (!quiet)
            cli_say("the test '%s' failed with status %d%s%s", json_get_str(test, "test"),
                    (int)json_get_uint(test, "exit_code"), *message ? ": " : "", message);
    }
    return failed;
}

char *results_count_tests(size_t count, size_t failed)
{
    if (failed == 0 || failed == count)
        return xasprintf("%zu test%s %s", count, text_plural(count), failed ? "failed" : "passed");
    return xasprintf("%zu of %zu tests failed", failed, count);
}
