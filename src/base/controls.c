#include "base/controls.h"

const char *const control_names[CONTROL_COUNT + 1] = {
    [CONTROL_FILESYSTEM] = "filesystem",
    [CONTROL_NETWORK] = "network",
    [CONTROL_SYSCALLS] = "syscalls",
    [CONTROL_LANDLOCK] = "landlock",
    [CONTROL_EXEC_GATE] = "exec_gate",
    [CONTROL_MEMORY] = "memory",
    [CONTROL_CPUS] = "cpus",
    [CONTROL_PROCESSES] = "processes",
    [CONTROL_DISK] = "disk",
    [CONTROL_OWN_KERNEL] = "own_kernel",
};

const char *const control_level_names[LEVEL_ENFORCED + 2] = {
    [LEVEL_ABSENT] = "absent",
    [LEVEL_WATCHED] = "watched",
    [LEVEL_ENFORCED] = "enforced",
};

const char *const limit_names[LIMIT_COUNT + 1] = {
    [LIMIT_MEMORY] = "memory",
    [LIMIT_CPUS] = "cpus",
    [LIMIT_PROCESSES] = "processes",
    [LIMIT_OPEN_FILES] = "open_files",
    [LIMIT_DISK] = "disk",
    [LIMIT_OUTPUT] = "output",
    [LIMIT_LOG] = "log",
    [LIMIT_TIMEOUT] = "timeout",
    [LIMIT_STALL] = "stall",
    [LIMIT_LIFETIME] = "lifetime",
};
