/* parallel.h - share numbered jobs among threads, all of which have ended on return. */
#pragma once

#include <stddef.h>

struct error;

typedef int parallel_job(size_t number, void *context, struct error *err);

/* Threads for each CPU. */
enum parallel_pace {
    PACE_COMPUTING = 1,
    PACE_READING = 4, /* files that aren't in memory leave a thread waiting for the disk */
};

/* Stops at the first failure. `file_count` says how much work there is in all: a little isn't
 * worth a thread. A job may use descriptors that were open before, but must close its own. */
int parallel_run(size_t count, size_t file_count, enum parallel_pace pace, parallel_job *job,
                 void *context, struct error *err);
