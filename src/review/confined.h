/* confined.h - run git on what the agent made: in a jail, and with a git folder of ours.
 *
 * No configuration, attribute or hook of the user's or the agent's is in its sight. */
#pragma once

#include "isolate/jail.h"
#include "review/review.h"

/* Where the review folder, and so each blob_path, is in the jail. It is read-only there. */
#define CONFINED_REVIEW "/review"

struct confined {
    const char *const *argv;
    int input_fd;                      /* read from its start; 0: none */
    int output_fd;                     /* never the user's own stream */
    const struct jail_folder *folders; /* more to show */
    size_t folder_count;
    const struct strv *env; /* more variables; may be NULL */
};

/* Returns the exit status, with the program's complaint in `err` unless it is 0, or -errno. */
int confined_run(const struct review *review, const struct confined *run, struct error *err);
