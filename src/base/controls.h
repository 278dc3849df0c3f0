/* controls.h - the words that policy, back ends and the log share: what is guarded, how firmly,
 * and within which limits. */
#pragma once

#include <stdint.h>

enum control {
    CONTROL_FILESYSTEM,
    CONTROL_NETWORK,
    CONTROL_SYSCALLS,
    CONTROL_LANDLOCK,
    CONTROL_EXEC_GATE,
    CONTROL_MEMORY,
    CONTROL_CPUS,
    CONTROL_PROCESSES,
    CONTROL_DISK,
    CONTROL_OWN_KERNEL,
    CONTROL_COUNT,
};

enum control_level {
    LEVEL_ABSENT,
    LEVEL_WATCHED, /* polled, best effort */
    LEVEL_ENFORCED,
};

struct controls {
    enum control_level level[CONTROL_COUNT];
};

enum limit {
    LIMIT_MEMORY,     /* bytes */
    LIMIT_CPUS,       /* thousandths of a CPU */
    LIMIT_PROCESSES,  /* threads count too */
    LIMIT_OPEN_FILES, /* for each process */
    LIMIT_DISK,       /* bytes */
    LIMIT_OUTPUT,     /* bytes stored for each stream of a command */
    LIMIT_LOG,        /* bytes */
    LIMIT_TIMEOUT,    /* ms */
    LIMIT_STALL,      /* ms */
    LIMIT_LIFETIME,   /* ms */
    LIMIT_COUNT,
};

struct limits {
    uint64_t value[LIMIT_COUNT]; /* never 0 */
    unsigned chosen;             /* bit N: someone set limit N, so it isn't a mere default */
};

/* Indexed by the enums above, and NULL-terminated. */
extern const char *const control_names[CONTROL_COUNT + 1];
extern const char *const control_level_names[LEVEL_ENFORCED + 2];
extern const char *const limit_names[LIMIT_COUNT + 1];
