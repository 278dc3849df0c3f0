/* parallel.h - share numbered jobs among threads, all of which have ended on return. */
#pragma once

#include <stddef.h>

struct error;

typedef int parallel_job(size_t number, void *context, struct error *err);

/* Stops at the first failure. `file_count` says how much work there is in all: a little isn't
 * worth a thread. A job may use descriptors that were open before, but must close its own. */
int parallel_run(size_t count, size_t file_count, parallel_job *job, void *context,
                 struct error *err);
