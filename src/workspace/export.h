/* export.h - draft a base from a commit. No filter runs and nothing is fetched: files are as git
 * stores them, but for submodules and LFS content that the checkout already has. */
#pragma once

#include "workspace/draft.h"

struct repository;

/* Lists the repository's `commit`. */
int export_list(const struct repository *repository, struct draft *draft, struct error *err);
/* Writes the files that layer_fill couldn't link. */
int export_files(struct draft *draft, int layer_fd, struct error *err);
