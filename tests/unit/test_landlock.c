/* Landlock alone, with none of the mounts that usually refuse first. */
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/io.h"
#include "base/spawn.h"
#include "isolate/landlock.h"
#include "isolate/plan.h"
#include "unit.h"

enum {
    WROTE_INSIDE = 1,
    WROTE_OUTSIDE = 2,
    READ_OUTSIDE = 4,
    NOT_CONFINED = 8,
};

static int try_in_child(int version)
{
    pid_t pid = fork();
    if (pid != 0)
        return spawn_wait(pid);
    struct plan plan = { 0 };
    plan_add(&plan, ENTRY_BIND, "inside", "inside")->writable = true;
    plan_add(&plan, ENTRY_BIND, "outside", "outside");
    struct error err;
    if (version &&
        (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || landlock_confine(&plan, version, &err) < 0))
        _exit(NOT_CONFINED);
    struct buf text = { 0 };
    _exit((file_write_at(AT_FDCWD, "inside/new", 0644, "x", 1) == 0 ? WROTE_INSIDE : 0) |
          (file_write_at(AT_FDCWD, "outside/old", 0644, "x", 1) == 0 ? WROTE_OUTSIDE : 0) |
          (file_read_at(AT_FDCWD, "outside/old", 9, &text) == 0 ? READ_OUTSIDE : 0));
}

static void only_writable_entries_take_writes(void **state)
{
    (void)state;
    int newest = landlock_version();
    if (newest <= 0) {
        print_message("this kernel has no Landlock\n");
        skip();
    }
    assert_int_equal(mkdir("inside", 0755) | mkdir("outside", 0755), 0);
    assert_int_equal(try_in_child(0), WROTE_INSIDE | WROTE_OUTSIDE | READ_OUTSIDE);
    for (int version = 2; version <= newest; version++)
        assert_int_equal(try_in_child(version), WROTE_INSIDE | READ_OUTSIDE);
}

int main(void)
{
    const struct CMUnitTest tests[] = { scratch_test(only_writable_entries_take_writes) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
