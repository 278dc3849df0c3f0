/* manifest.h - a base's list of files, read in place from a mapping. docs/workspace.md has the
 * format: a header, the nodes, the folders, then text. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/strv.h"
#include "workspace/object.h"
#include "workspace/stamp.h"

struct error;

#define MANIFEST_FILE "manifest"
#define MANIFEST_MAGIC "redilman"

enum {
    MANIFEST_FORMAT = 1,
    /* Of folders within folders. It bounds recursion, and the descriptors that a walk holds. */
    WORKSPACE_DEPTH_MAX = 256,
};

/* `name`, `rules`, `left_out` and `hide` are offsets into the text. A list there is strings one
 * after another, up to an empty one. */
struct manifest_header {
    char magic[8];
    uint32_t format, hash;
    uint32_t node_count, folder_count, file_count, text_len;
    uint32_t hide, unused;
    uint64_t checksum; /* of all that follows the header */
};

enum {
    NODE_IN_DELTA = 1,    /* otherwise the content is in the full layer */
    NODE_LFS_POINTER = 2, /* from a commit, standing for content that was never fetched */
};

/* A file, link or folder. Node 0 is the top. */
struct node {
    uint32_t name;
    uint32_t st_mode;
    uint32_t folder; /* its number, if it is one */
    uint32_t flags;
    struct stamp stamp;  /* in the checkout; the layer's file has the same size and mtime */
    struct object_id id; /* zero for a folder with no file beneath it, which no git tree lists */
};

enum {
    FOLDER_REPOSITORY = 1, /* the top of one: no rule from above applies */
    FOLDER_IGNORED = 2,    /* here only for its tracked files */
    FOLDER_HAS_RULES = 4,  /* it has a .gitignore */
    FOLDER_USES_INDEX = 8, /* what it lists depends on what is tracked */
    FOLDER_VACANT = 16,    /* a submodule that is not checked out */
};

struct folder {
    uint32_t first, count; /* its nodes, in git's order */
    uint32_t rules;
    uint32_t left_out; /* a list of the ignored names in it */
    uint32_t flags, unused;
    struct stamp index; /* of git's index, at the top of a repository */
};

struct manifest {
    const struct manifest_header *header; /* NULL: there is none */
    size_t size;
    enum object_hash hash;
    const struct node *nodes;
    const struct folder *folders;
    const char *text;
};

#define auto_manifest auto_cleanup(manifest_done)

/* Checks the header alone, so it costs the same at any size. */
int manifest_open(const char *path, struct manifest *ret_manifest, struct error *err);
void manifest_done(struct manifest *manifest);
bool manifest_is_intact(const struct manifest *manifest);
/* Continues `sum` over a whole number of 8-byte words. It detects lost writes, not forgery. */
uint64_t manifest_checksum(uint64_t sum, const void *data, size_t len);

/* These take and give NULL for what isn't there, or isn't a folder. */
const struct folder *manifest_top(const struct manifest *manifest);
const struct folder *manifest_folder(const struct manifest *manifest, const struct node *node);
const struct node *manifest_child(const struct manifest *manifest, const struct folder *folder,
                                  const char *name);
const struct node *manifest_find(const struct manifest *manifest, const char *path);

void manifest_hide(const struct manifest *manifest, struct strv *patterns);
/* The id of the whole tree. */
struct object_id manifest_tree(const struct manifest *manifest);
/* Absent for NULL or a folder. */
struct file_version node_version(const struct node *node);
bool node_is_empty_folder(const struct node *node);

static inline const char *manifest_name(const struct manifest *manifest, const struct node *node)
{
    return manifest->text + node->name;
}
