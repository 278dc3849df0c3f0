#include "isolate/cgroup_home.h"
#include "unit.h"

#define OTHER_MOUNT "22 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n"
#define V2_MOUNT(root, at)                                                                         \
    "30 22 0:26 " root " " at " rw,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate\n"
#define V1_MOUNT(root, names)                                                                      \
    "31 22 0:27 " root " /sys/fs/cgroup/" names " rw,nosuid - cgroup cgroup rw," names "\n"

static void assert_unified(const char *membership, const char *mounts, const char *expected)
{
    auto_cgroup_home struct cgroup_home home = cgroup_home_parse(membership, mounts);
    assert_string_equal(home.unified ? home.unified : "(none)", expected);
    for (int c = 0; c < CGROUP_CONTROLLERS; c++)
        assert_null(home.legacy[c]);
}

static void finds_a_v2_cgroup(void **state)
{
    (void)state;
    const char *mounts = OTHER_MOUNT V2_MOUNT("/", "/sys/fs/cgroup");
    assert_unified("0::/user.slice/session-1.scope\n", mounts,
                   "/sys/fs/cgroup/user.slice/session-1.scope");
    assert_unified("0::/\n", mounts, "/sys/fs/cgroup");
    assert_unified("0::/pod:cri:a b\n", mounts, "/sys/fs/cgroup/pod:cri:a b");
}

static void finds_each_v1_controller_by_its_whole_name(void **state)
{
    (void)state;
    const char *membership = "5:cpuset:/set\n4:cpu,cpuacct:/c\n3:memory:/m\n2:pids:/p\n"
                             "1:name=systemd:/s\n0::/u\n";
    const char *mounts = V1_MOUNT("/", "cpu,cpuacct") V1_MOUNT("/", "cpuset")
        V1_MOUNT("/", "memory") V2_MOUNT("/", "/sys/fs/cgroup/unified");
    auto_cgroup_home struct cgroup_home home = cgroup_home_parse(membership, mounts);
    assert_string_equal(home.legacy[CGROUP_CPU], "/sys/fs/cgroup/cpu,cpuacct/c");
    assert_string_equal(home.legacy[CGROUP_MEMORY], "/sys/fs/cgroup/memory/m");
    assert_null(home.legacy[CGROUP_PIDS]);
    assert_string_equal(home.unified, "/sys/fs/cgroup/unified/u");
}

static void allows_for_a_mount_of_part_of_a_hierarchy(void **state)
{
    (void)state;
    const char *mounts = V2_MOUNT("/docker/ab", "/sys/fs/cgroup");
    assert_unified("0::/docker/ab/job\n", mounts, "/sys/fs/cgroup/job");
    assert_unified("0::/docker/ab\n", mounts, "/sys/fs/cgroup");
    assert_unified("0::/docker/abc\n", mounts, "(none)");
}

static void takes_the_last_mount_that_shows_the_cgroup(void **state)
{
    (void)state;
    assert_unified("0::/a\n", V2_MOUNT("/", "/old") V2_MOUNT("/", "/new") V2_MOUNT("/b", "/other"),
                   "/new/a");
}

static void finds_nothing_outside_the_cgroup_namespace(void **state)
{
    (void)state;
    assert_unified("0::/../sibling\n", V2_MOUNT("/", "/sys/fs/cgroup"), "(none)");
    assert_unified("0::/\n", V2_MOUNT("/../..", "/sys/fs/cgroup"), "(none)");
}

static void finds_nothing_in_missing_or_broken_text(void **state)
{
    (void)state;
    assert_unified("", V2_MOUNT("/", "/sys/fs/cgroup"), "(none)");
    assert_unified("0\n0:\n", V2_MOUNT("/", "/sys/fs/cgroup"), "(none)");
    assert_unified("0::/a\n", "", "(none)");
    assert_unified("0::/a\n", OTHER_MOUNT "30 - cgroup2 cgroup2\n", "(none)");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_a_v2_cgroup),
        cmocka_unit_test(finds_each_v1_controller_by_its_whole_name),
        cmocka_unit_test(allows_for_a_mount_of_part_of_a_hierarchy),
        cmocka_unit_test(takes_the_last_mount_that_shows_the_cgroup),
        cmocka_unit_test(finds_nothing_outside_the_cgroup_namespace),
        cmocka_unit_test(finds_nothing_in_missing_or_broken_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
