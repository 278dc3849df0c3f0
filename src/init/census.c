#include "init/census.h"

#include <ctype.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/tree.h"
#include "init/rename.h"

/* Numbered as in proc(5). */
enum {
    STAT_PARENT = 4,
    STAT_FIRST_TIME = 14,
    STAT_LAST_TIME = 17,
    STAT_THREADS = 20,
    STAT_RESIDENT = 24,
};

static bool read_process(int proc_fd, const char *pid, struct process *ret_process)
{
    char text[1024];
    snprintf(text, sizeof(text), "%s/stat", pid);
    auto_close int fd = openat(proc_fd, text, O_RDONLY | O_CLOEXEC);
    ssize_t len = fd < 0 ? -1 : read(fd, text, sizeof(text) - 1);
    if (len <= 0)
        return false;
    text[len] = '\0';
    /* The name before it is the process's own choice, and may hold anything. */
    const char *at = strrchr(text, ')');
    uint64_t fields[STAT_RESIDENT + 1] = { 0 };
    for (int i = 3; at && i <= STAT_RESIDENT && (at = strchr(at, ' ')); i++)
        fields[i] = strtoull(++at, NULL, 10);
    *ret_process = (struct process){
        .pid = (pid_t)strtol(pid, NULL, 10),
        .parent = (pid_t)fields[STAT_PARENT],
        .threads = fields[STAT_THREADS],
        .resident_bytes = fields[STAT_RESIDENT] * (uint64_t)getpagesize(),
    };
    for (int i = STAT_FIRST_TIME; i <= STAT_LAST_TIME; i++)
        ret_process->cpu_ticks += fields[i];
    return true;
}

static int compare_pid(const void *key, const void *item)
{
    return *(const pid_t *)key - ((const struct process *)item)->pid;
}

static const struct job *job_of(const struct census *census, const struct process *process)
{
    /* The bound is for a loop that reused pids could form. */
    for (size_t steps = 0; process && !process->job && steps < census->count; steps++)
        process =
            bsearch(&process->parent, census->items, census->count, sizeof(*process), compare_pid);
    return process ? process->job : NULL;
}

struct census census_take(const struct init *init)
{
    struct census census = { 0 };
    auto_dir DIR *proc = dir_open_at(AT_FDCWD, "/proc");
    for (struct dirent *entry; proc && (entry = dir_next(proc));) {
        struct process process;
        if (!isdigit((unsigned char)entry->d_name[0]) ||
            !read_process(dirfd(proc), entry->d_name, &process))
            continue;
        for (const struct job *job = init->jobs; job && process.parent == 1; job = job->next)
            if (job->shepherd == process.pid)
                process.job = job;
        process.is_ours = process.job || process.pid == 1 || process.pid == init->renames->helper;
        *ARRAY_APPEND(census.items, census.count) = process;
    }
    for (size_t i = 0; i < census.count; i++)
        census.items[i].job = job_of(&census, &census.items[i]);
    return census;
}

void census_done(struct census *census)
{
    free(census->items);
    *census = (struct census){ 0 };
}

uint64_t census_count_tasks(const struct census *census)
{
    uint64_t tasks = 0;
    for (size_t i = 0; i < census->count; i++)
        tasks += census->items[i].is_ours ? 0 : census->items[i].threads;
    return tasks;
}

bool census_cull(struct init *init)
{
    bool any_doomed = false;
    bool any_spared = false;
    for (const struct job *job = init->jobs; job; job = job->next) {
        any_doomed |= job->shepherd && job->doomed;
        any_spared |= job->shepherd && !job->doomed;
    }
    if (!any_doomed && !init->has_strays)
        return false;
    /* No fork can outrun this, so it is used whenever there is nobody to spare. */
    if (!any_spared && getpid() == 1)
        kill(-1, SIGKILL);
    auto_census struct census census = census_take(init);
    init->has_strays = false;
    for (size_t i = 0; i < census.count; i++) {
        const struct process *process = &census.items[i];
        /* A stray's children become strays in their turn. A process whose parent has just gone
         * has no job either, and is innocent. */
        bool is_stray = !process->is_ours && process->parent == 1;
        init->has_strays |= is_stray;
        if (is_stray || (!process->is_ours && process->job && process->job->doomed))
            kill(process->pid, SIGKILL);
    }
    return any_doomed || init->has_strays;
}

void census_pin(pid_t task, uint32_t cpus)
{
    cpu_set_t ours;
    cpu_set_t theirs;
    cpu_set_t allowed;
    if (sched_getaffinity(1, sizeof(ours), &ours) < 0 ||
        sched_getaffinity(task, sizeof(theirs), &theirs) < 0)
        return;
    /* Different sandboxes start at different CPUs, and each keeps to its own choice. */
    struct stat namespace;
    size_t start = stat("/proc/self/ns/pid", &namespace) < 0 ? 0 : namespace.st_ino;
    size_t available = (size_t)CPU_COUNT(&ours);
    CPU_ZERO(&allowed);
    for (size_t cpu = 0, rank = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &ours) && (start + rank++) % available < cpus)
            CPU_SET(cpu, &allowed);
    CPU_OR(&theirs, &theirs, &allowed);
    if (task == 0 || !CPU_EQUAL(&theirs, &allowed))
        sched_setaffinity(task, sizeof(allowed), &allowed);
}

static bool is_full(const char *path)
{
    struct statfs fs;
    return statfs(path, &fs) == 0 && (fs.f_bavail == 0 || fs.f_ffree == 0);
}

unsigned census_full_scratch(void)
{
    return (unsigned)is_full("/tmp") | (unsigned)is_full("/dev/shm") << 1;
}

void census_explain_failure(const struct init *init, struct job *job)
{
    auto_census struct census census = census_take(init);
    job->report.tasks = (uint32_t)census_count_tasks(&census);
    job->report.scratch_full = census_full_scratch() & ~job->full_at_start;
}
