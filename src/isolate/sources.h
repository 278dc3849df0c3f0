/* sources.h - the host's side of a plan: each source, cloned into a mount that is attached
 * nowhere yet. Once these are open, building a root needs no host path. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/cleanup.h"

struct error;
struct plan;

/* For one entry: a bind's source; or an overlay's lowers, then the folder of its upper. None for
 * an optional entry that is missing. */
struct source {
    int *fds;
    size_t count;
};

struct sources {
    struct source *items; /* one for each entry */
    size_t count;
    size_t failed_entry;
};

#define auto_sources auto_cleanup(sources_done)

/* Root calls it before leaving the host's namespaces, where it can reach any folder and shift
 * owners; anyone else calls it in a mount namespace of their own. */
int sources_open(const struct plan *plan, bool shifted, struct sources *sources, struct error *err);
void sources_done(struct sources *sources);
