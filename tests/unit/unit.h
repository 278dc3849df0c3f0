/* unit.h - cmocka, with the headers that must come before it, and a scratch folder. */
#pragma once

#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/cleanup.h"
#include "base/tree.h"

/* Takes over the heap string. */
#define assert_owned_string(actual, expected)                                                      \
    do {                                                                                           \
        auto_free char *actual_ = (actual);                                                        \
        assert_string_equal(actual_ ? actual_ : "(null)", (expected));                             \
    } while (0)

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        if (!strstr((text), (part)))                                                               \
            fail_msg("'%s' lacks '%s'", (text), (part));                                           \
    } while (0)

/* A test that runs in an empty folder of its own. */
#define scratch_test(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)

static inline int scratch_enter(void **state)
{
    char *path = xstrdup("/tmp/redil-unit-XXXXXX");
    *state = path;
    return mkdtemp(path) ? chdir(path) : -1;
}

static inline int scratch_leave(void **state)
{
    auto_free char *path = *state;
    return chdir("/") < 0 ? -1 : tree_remove(AT_FDCWD, path);
}
