/* merge.h - decide, path by path, what incoming changes do to a destination. Writes nothing there.
 *
 * `apply` merges the sandbox into the checkout, and `sync` the checkout into the sandbox. */
#pragma once

#include "review/review.h"

enum conflict {
    CONFLICT_NONE,
    CONFLICT_LINES,   /* the result has conflict markers */
    CONFLICT_CONTENT, /* both changed a binary file, a link or a file's type */
    CONFLICT_DELETED, /* one side deleted what the other changed */
    CONFLICT_BLOCKED, /* `obstacle` is in the way */
};

struct step {
    const struct change *incoming; /* `before` is what the two sides last had in common */
    struct file_version present;   /* in the destination */
    struct file_version result;    /* `present` again for a conflict that markers can't show */
    enum conflict conflict;
    char *obstacle;
    struct step *renamed_from; /* if the destination's edits to that file are in `result` */
};

struct merge {
    const struct changes *incoming;
    struct step *steps; /* one for each incoming change, in the same order */
    size_t count;
    const char *destination_name, *source_name; /* for conflict markers */
};

#define auto_merge auto_cleanup(merge_done)

/* The caller then sets each step's `present`, whose content must be in the blobs if it is neither
 * side of the incoming change. */
struct merge merge_begin(const struct changes *incoming, const char *destination_name,
                         const char *source_name);
void merge_done(struct merge *merge);
/* Sets each step's result and conflict. */
int merge_resolve(const struct review *review, struct merge *merge, struct error *err);

/* NULL if no incoming change has this path. */
struct step *merge_find(const struct merge *merge, const char *path);
bool merge_removes(const struct merge *merge, const char *path);
bool step_writes(const struct step *step);
/* Also keeps the file that it was renamed from, if that has edits which would be lost. */
void step_block(struct step *step, const char *obstacle);

/* Sets `changes` ({path, kind}) and `conflicts` ({path, kind, reason}), and returns the number of
 * conflicts. */
size_t merge_describe(const struct merge *merge, json_t *report);
