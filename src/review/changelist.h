/* changelist.h - build, search and store lists of changes. */
#pragma once

#include "base/json.h"
#include "review/flush.h"
#include "review/review.h"

void changelist_add(struct changes *list, const char *path, const struct file_version *before,
                    const struct file_version *after);
void changelist_sort(struct changes *list);
/* In a sorted list; NULL if the path isn't in it. */
struct change *changelist_find(const struct changes *list, const char *path);
void changelist_add_paths(const struct changes *list, struct strv *paths);

/* Whether a patch may name this path: it stays in the tree, and out of any git folder. */
bool path_is_patchable(const char *path);
bool mode_is_regular(uint32_t mode);

/* [{"path", "before", "after"}...]; a version is "MODE ID", or null when absent. */
json_t *changelist_to_json(enum object_hash hash, const struct changes *list);
/* Appends to `list`. */
int changelist_from_json(enum object_hash hash, const json_t *array, struct changes *list,
                         struct error *err);
/* blob_keep for both sides of every change. */
int changelist_keep(const struct review *review, const struct changes *list, struct flush *flush,
                    struct error *err);
