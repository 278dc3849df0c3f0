/* idmap.h - who the workload is, inside and on the host. Fixed when a sandbox is created. */
#pragma once

#include <stdint.h>

/* Ids inside_first.. inside are host_first.. on the host. */
struct id_range {
    uint32_t inside_first;
    uint32_t host_first;
    uint32_t count;
};

enum {
    ID_RANGES_MAX = 3
};

struct id_table {
    uint32_t inside; /* the workload's own id */
    uint32_t host;   /* the same, as the host sees it: the owner of what it writes */
    struct id_range ranges[ID_RANGES_MAX];
    unsigned range_count;
};

struct idmap {
    struct id_table users;
    struct id_table groups;
};
