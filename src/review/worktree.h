/* worktree.h - look at the files in the user's checkout, following no link at any component. */
#pragma once

#include "review/merge.h"

/* What is at `path` beneath `dir_fd`. Only a file or link counts: for anything else, or for a path
 * that leads through a file or link, the version is absent. Fails with -errno. */
int worktree_read_version(enum object_hash hash, int dir_fd, const char *path,
                          struct file_version *ret_version);
/* Sets each step's `present`, resolves the merge, and blocks the steps that have no room. */
int worktree_plan(const struct review *review, int checkout_fd, struct merge *merge,
                  struct error *err);
/* Looks through the folder `path` for something that is neither a folder nor removed by `merge`
 * (which may be NULL). Returns 1 and its path, which the caller frees; 0; or -errno. */
int worktree_find_leftover(int dir_fd, const char *path, const struct merge *merge,
                           char **ret_leftover);
