/* mirror.h - copy or hard-link trees of the user's and of our own, never the agent's.
 * Failures without an error object are -errno. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "base/buf.h"
#include "base/strv.h"

struct error;

/* Who gets what is made. */
struct owner {
    bool is_other; /* otherwise we keep it */
    uid_t user;
    gid_t group;
};

int owner_make_folder(const struct owner *owner, int dir_fd, const char *path, mode_t mode);
/* Returns a descriptor to write to. */
int owner_create_file(const struct owner *owner, int dir_fd, const char *path, mode_t mode);

/* Only our own files: through a link, anyone else could later change what we stored, and no
 * idmapped mount would show theirs as the workload's. */
bool mirror_may_link(const struct stat *st);
/* Keeps the mtime. */
int mirror_copy_file(int from_fd, int to_fd, const char *name, mode_t mode,
                     const struct owner *owner);

struct mirror {
    struct owner owner;
    bool links;    /* hard-link files, where that may and can be done */
    bool is_layer; /* lay it over what is there, as overlayfs would */
    const struct strv *hide;
    /* Gets each folder and copied file, which links wouldn't keep current; or NULL. */
    struct buf *stamps;
    int64_t started_ns;
};

/* Mirrors `path` ("" for all) from one root to the other, where its parent must exist. Special
 * files, and those that vanish or can't be read, are passed over. Set the umask to 0 first. */
int mirror_tree(const struct mirror *mirror, int from_root_fd, int to_root_fd, const char *path,
                struct error *err);
