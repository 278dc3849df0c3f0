#include "isolate/cgroup_home.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/io.h"
#include "base/path.h"
#include "base/spawn.h"
#include "base/strv.h"

#define HOST_PID_NAMESPACE_INODE 0xEFFFFFFCU

enum {
    PROC_FILE_MAX_BYTES = 64 << 20,
    SCOPE_WAIT_MS = 5000
};

const char *const cgroup_controller_names[CGROUP_CONTROLLERS] = { "memory", "pids", "cpu" };

static bool has_word(const char *text, const char *word)
{
    auto_strv struct strv words = { 0 };
    strv_split(&words, text, ", \n");
    return strv_contains(&words, word);
}

/* Lines are ID:CONTROLLERS:PATH, and v2's has no controllers. */
static const char *own_path(const struct strv *lines, const char *controller)
{
    for (size_t i = 0; i < lines->count; i++) {
        const char *first = strchr(lines->items[i], ':');
        const char *second = first ? strchr(first + 1, ':') : NULL;
        auto_free char *names = second ? xstrndup(first + 1, (size_t)(second - first - 1)) : NULL;
        if (names && (controller ? has_word(names, controller) : !*names))
            return second + 1;
    }
    return NULL;
}

/* A container may have only its own part of a hierarchy mounted: `fields` 3 and 4 say which. */
static void locate(const struct strv *fields, const char *path, char **folder)
{
    const char *rest = path && !strstr(path, "/..") ? path_beneath(path, fields->items[3]) : NULL;
    if (rest) {
        free(*folder);
        *folder = path_join(fields->items[4], rest);
    }
}

struct cgroup_home cgroup_home_parse(const char *membership, const char *mounts)
{
    struct cgroup_home home = { 0 };
    auto_strv struct strv own = { 0 };
    auto_strv struct strv lines = { 0 };
    strv_split(&own, membership, "\n");
    strv_split(&lines, mounts, "\n");
    for (size_t i = 0; i < lines.count; i++) {
        bool unified = strstr(lines.items[i], " - cgroup2 ");
        if (!unified && !strstr(lines.items[i], " - cgroup "))
            continue;
        auto_strv struct strv fields = { 0 };
        strv_split(&fields, lines.items[i], " ");
        if (fields.count < 9)
            continue;
        if (unified)
            locate(&fields, own_path(&own, NULL), &home.unified);
        for (int c = 0; !unified && c < CGROUP_CONTROLLERS; c++)
            if (has_word(fields.items[fields.count - 1], cgroup_controller_names[c]))
                locate(&fields, own_path(&own, cgroup_controller_names[c]), &home.legacy[c]);
    }
    return home;
}

struct cgroup_home cgroup_home_find(void)
{
    auto_buf struct buf membership = { 0 };
    auto_buf struct buf mounts = { 0 };
    file_read_at(AT_FDCWD, "/proc/self/cgroup", PROC_FILE_MAX_BYTES, &membership);
    file_read_at(AT_FDCWD, "/proc/self/mountinfo", PROC_FILE_MAX_BYTES, &mounts);
    return cgroup_home_parse(buf_str(&membership), buf_str(&mounts));
}

void cgroup_home_done(struct cgroup_home *home)
{
    free(home->unified);
    for (int c = 0; c < CGROUP_CONTROLLERS; c++)
        free(home->legacy[c]);
    *home = (struct cgroup_home){ 0 };
}

bool cgroup_lists(const char *folder, const char *file, enum cgroup_controller controller)
{
    auto_free char *path = path_join(folder, file);
    auto_buf struct buf text = { 0 };
    file_read_at(AT_FDCWD, path, PROC_FILE_MAX_BYTES, &text);
    return has_word(buf_str(&text), cgroup_controller_names[controller]);
}

/* systemd reads a pid in its own namespace, where ours could name some other process. */
static bool shares_pids_with_systemd(void)
{
    struct stat namespace;
    if (access("/run/systemd/system", F_OK) < 0 || stat("/proc/self/ns/pid", &namespace) < 0)
        return false;
    /* On the host itself, /proc may hide pid 1. */
    if (namespace.st_ino == HOST_PID_NAMESPACE_INODE)
        return true;
    auto_free char *seen = realpath("/proc/self", NULL);
    auto_free char *expected = xasprintf("/proc/%d", (int)getpid());
    auto_buf struct buf first = { 0 };
    file_read_at(AT_FDCWD, "/proc/1/comm", PROC_FILE_MAX_BYTES, &first);
    return seen && strcmp(seen, expected) == 0 && strcmp(buf_str(&first), "systemd\n") == 0;
}

static bool start_scope(const char *unit)
{
    auto_free char *pid = xasprintf("%d", (int)getpid());
    /* TasksMax: the default can lie below `processes`, and would count the keeper and init too.
     * OOMPolicy: by default systemd stops the whole scope when the kernel kills one process. Older
     * versions don't know that property for scopes, and don't do it. */
    for (int with_oom_policy = 1; with_oom_policy >= 0; with_oom_policy--) {
        auto_free char *words = xasprintf(
            "busctl %s --timeout=5 call org.freedesktop.systemd1 /org/freedesktop/systemd1 "
            "org.freedesktop.systemd1.Manager StartTransientUnit ssa(sv)a(sa(sv)) %s fail "
            "%d PIDs au 1 %s Delegate b true CollectMode s inactive-or-failed TasksMax t %ju %s 0",
            geteuid() == 0 ? "--system" : "--user", unit, 4 + with_oom_policy, pid,
            (uintmax_t)UINT64_MAX, with_oom_policy ? "OOMPolicy s continue" : "");
        auto_strv struct strv argv = { 0 };
        strv_split(&argv, words, " ");
        struct error ignored;
        if (spawn_run(&(struct spawn){ .argv = strv_array(&argv) }, NULL, NULL, 0, &ignored) == 0)
            return true;
    }
    return false;
}

char *cgroup_home_request_scope(const char *id)
{
    /* The pid keeps a restart apart from a scope that systemd hasn't collected yet. */
    auto_free char *unit = xasprintf("redil-%s-%d.scope", id, (int)getpid());
    if (!shares_pids_with_systemd() || !start_scope(unit))
        return NULL;
    for (uint64_t end = clock_monotonic_ms() + SCOPE_WAIT_MS; clock_monotonic_ms() < end;) {
        auto_cgroup_home struct cgroup_home home = cgroup_home_find();
        if (home.unified && strcmp(path_name(home.unified), unit) == 0) {
            /* v2 gives no controller to the children of a cgroup that holds a process. */
            auto_free char *leaf = path_join(home.unified, "keeper");
            auto_free char *procs = path_join(leaf, "cgroup.procs");
            if (mkdir(leaf, 0755) == 0 && file_set_at(AT_FDCWD, procs, "0") == 0)
                return take_ptr(&home.unified);
            return NULL;
        }
        clock_sleep_ms(1);
    }
    return NULL;
}
