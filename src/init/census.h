/* census.h - the sandbox's processes, by the command that they descend from. */
#pragma once

#include "init/init.h"

struct process {
    pid_t pid, parent;
    const struct job *job; /* NULL for a stray, whose shepherd is dead */
    bool is_ours;          /* init, a shepherd or a helper: not the workload's */
    uint64_t threads;
    uint64_t cpu_ticks; /* with those of the children that it has reaped */
    uint64_t resident_bytes;
};

struct census {
    struct process *items; /* by pid */
    size_t count;
};

#define auto_census auto_cleanup(census_done)

struct census census_take(const struct init *init);
void census_done(struct census *census);
uint64_t census_count_tasks(const struct census *census);

/* Kills the processes of doomed jobs, and strays. Returns whether it must be called again soon:
 * a process may fork between being listed and being killed. */
bool census_cull(struct init *init);
/* Keeps a task (0: this one) to as many CPUs as `cpus`, if it has more. */
void census_pin(pid_t task, uint32_t cpus);
/* Adds what might explain a failure. */
void census_explain_failure(const struct init *init, struct job *job);
/* A bit for each scratch folder that is full. */
unsigned census_full_scratch(void);
