/* replay.h - write commits into the user's repository. No ref moves.
 *
 * Host git reads only a stream that we wrote, in which the agent's content is counted bytes. A
 * commit that had no signature and no submodule change comes out with the id that it had. */
#pragma once

#include "review/history.h"

struct replay {
    const struct history *history; /* may be empty */
    /* The last commit's tree is the base commit's with these changes. Only `after` is read. */
    const struct changes *final_changes;
    /* A commit that has the history already, to build on instead; or NULL. */
    const char *previous;
};

/* Gives the commit that holds all the work, which is a new one only if the history leaves some
 * uncommitted; NULL if there is no work and the repository has no commit. The caller frees it. */
int replay_commits(const struct review *review, const struct replay *replay, char **ret_tip,
                   struct error *err);
