/* index.h - lists of tracked files: git's index, or a commit's tree. Git's own commands for
 * comparing an index with files run the repository's filters, so we read and write it ourselves. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"
#include "workspace/object.h"

struct error;

struct index_entry {
    size_t path; /* an offset into `paths` */
    /* MODE_FOLDER stands for a whole folder outside a sparse checkout; its path ends in "/". */
    struct file_version version;
    uint32_t mtime_s, mtime_ns, size; /* of the file when it last matched, cut to 32 bits */
    uint8_t stage;
    bool assume_unchanged, skip_worktree, intent_to_add;
};

struct index {
    enum object_hash hash;
    struct index_entry *entries; /* sorted by path, then stage */
    size_t count;
    struct buf paths;
    bool is_sparse;
};

#define auto_index auto_cleanup(index_done)

void index_done(struct index *index);
struct index_entry *index_append(struct index *index, const char *path, size_t path_len);

/* These fill an empty index whose `hash` is set. A missing index file reads as empty. */
int index_read(const char *git_folder, struct index *index, struct error *err);
/* For a repository whose hash isn't known. */
int index_read_any(const char *git_folder, struct index *index, struct error *err);
/* With `with_folders`, each folder has an entry before those in it, and searches don't work. */
int index_read_tree(const char *checkout, const char *commit, bool with_folders,
                    struct index *index, struct error *err);

/* The steps of index_read, which do no I/O. `link` gets the extension that marks a split index. */
bool index_parse(const void *bytes, size_t size, struct index *index, struct buf *link);
bool index_merge(struct index *index, const struct index *shared, const struct buf *link);

const struct index_entry *index_find(const struct index *index, const char *path);
bool index_has_beneath(const struct index *index, const char *folder);

/* The tree that a commit would get; false if a conflict or `add -N` leaves that open. Appends
 * git's cache of subtree ids to `tree_cache`. */
bool index_hash_tree(const struct index *index, struct buf *tree_cache, struct object_id *ret_id);
/* `tree_cache` may be empty, and must be unless git has every tree that it names. */
void index_serialize(const struct index *index, const struct buf *tree_cache, struct buf *out);

static inline const char *index_path(const struct index *index, const struct index_entry *entry)
{
    return index->paths.data + entry->path;
}
