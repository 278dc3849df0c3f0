/* status.h - compare a base with the repository's index and HEAD, as `git status` would, but
 * running no filter. */
#pragma once

#include "workspace/index.h"
#include "workspace/manifest.h"

struct repository;

enum status_source {
    STATUS_OF_COMMIT,   /* the base was made from HEAD */
    STATUS_UNSTAGED,    /* from the checkout; what is staged there is to look merely edited */
    STATUS_WITH_STAGED, /* from the checkout, staging and all */
};

struct status {
    bool dirty;
    /* Unless something is staged: one path that is dirty for as long as it isn't `clean`. */
    char *witness;
    struct file_version clean;
    bool has_submodules; /* checked out, so the answer depends on their state too */
    /* For git inside: it has the stat data of the files that are clean, and skips hidden ones. */
    struct index index;
    struct buf tree_cache;
};

#define auto_status auto_cleanup(status_done)

void status_done(struct status *status);
int status_read(const struct repository *repository, const struct manifest *manifest,
                enum status_source source, struct status *status, struct error *err);
