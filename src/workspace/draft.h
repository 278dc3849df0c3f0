/* draft.h - a base while it is being put together, and its writing as a manifest. */
#pragma once

#include "base/buf.h"
#include "workspace/manifest.h"

struct draft_node {
    const char *name; /* in the previous manifest, or in its folder's `names` */
    struct node node; /* st_mode 0: it has vanished */
    struct draft_folder *folder;
    /* In the previous base. For a file, it is kept only while that has the same content. */
    const struct node *previous;
};

struct draft_folder {
    char *path;
    const struct draft_folder *parent;
    struct node self; /* becomes its node in the parent */
    struct folder info;
    struct draft_node *nodes;
    size_t count;
    struct strv names;
    struct buf rules, left_out;
    const struct node *previous;
    const char *work_tree; /* in a draft of a commit: whose objects it is made from */
    bool touched;          /* its part of the manifest may differ from the previous one's */
};

struct draft {
    enum object_hash hash;
    const struct strv *hide;
    const struct manifest *previous;
    struct draft_folder **folders; /* parents come first */
    size_t folder_count;
    size_t file_count;
    int64_t started_ns;
    struct strv work_trees;
    struct strv lacking; /* submodules and LFS files of a commit that the host can't supply */
};

#define auto_draft auto_cleanup(draft_done)

void draft_done(struct draft *draft);
/* A NULL `parent` makes the top. The caller links it to its node. */
struct draft_folder *draft_add_folder(struct draft *draft, const struct draft_folder *parent,
                                      const char *name, const struct node *previous);
/* The result is valid until the next addition to that folder. */
struct draft_node *draft_add_node(const struct draft *draft, struct draft_folder *folder,
                                  const char *name, uint32_t st_mode);
void draft_sort(struct draft_folder *folder);
void draft_drop_vanished(struct draft_folder *folder);
bool draft_is_touched(const struct draft *draft);
/* Needs every file's id. */
int draft_write(struct draft *draft, const char *path, struct error *err);
