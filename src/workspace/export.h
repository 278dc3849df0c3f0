/* export.h - draft a base from a commit. Files are as git stores them: no filter runs. */
#pragma once

#include "workspace/draft.h"

struct repository;

/* Lists the repository's `commit`. A submodule is an empty folder. */
int export_list(const struct repository *repository, struct draft *draft, struct error *err);
/* Writes the files that layer_fill couldn't link. */
int export_files(const struct repository *repository, struct draft *draft, int layer_fd,
                 struct error *err);
