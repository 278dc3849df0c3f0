/* history.h - the commits that the agent made, as checked data rather than git objects.
 *
 * A commit is its first parent and a list of changes, so a branch that is built from this holds
 * exactly what was judged, whatever the agent did to its objects. */
#pragma once

#include "review/review.h"

struct commit {
    char *id;                 /* as it was in the sandbox */
    char *author, *committer; /* "NAME <EMAIL> TIME ZONE" */
    char *encoding;           /* or NULL */
    char *message;
    /* Each is the id of an earlier commit in the list, or else of one that the agent claims the
     * checkout has. */
    struct strv parents;
    struct changes changes; /* against the first parent; only `after` is set, and is in the blobs */
};

struct history {
    struct commit *commits; /* parents first; the last is the agent's HEAD */
    size_t count;
    /* Sorted: every path that they change, with the base's version as both sides. */
    struct changes touched;
    char *problem; /* why the commits couldn't be read, and so there are none; or NULL */
};

#define auto_history auto_cleanup(history_done)

void history_done(struct history *history);
/* From the sandbox's git folder, or from what `rm` sealed. A git folder that the agent has broken
 * is a `problem`, not a failure. */
int history_take(const struct review *review, struct history *history, struct error *err);
int history_seal(const struct review *review, const struct history *history, struct error *err);
