/* results.h - what the subcommands that run commands say about them. */
#pragma once

#include "cli/cli.h"

/* Prints the result as JSON, or says its message if it has one. Returns its exit status. */
int results_conclude(const json_t *result, bool as_json);
/* Says why each failed test failed, and returns how many did. */
size_t results_explain_tests(const json_t *tests, bool quiet);
/* "1 test passed", "1 of 3 tests failed". The caller frees it. */
char *results_count_tests(size_t count, size_t failed);
