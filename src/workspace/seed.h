/* seed.h - the private git folder: made once in the cache, then planted in each writable layer,
 * but for the index, which is a layer of its own.
 * Of the host's settings it has only the user's name and email, and the ignore rules. */
#pragma once

#include <stdbool.h>

struct cache;
struct error;
struct owner;
struct pin;
struct repository;
struct workspace;

struct seed_request {
    struct cache *cache;
    const struct repository *repository;
    const struct pin *pin;
    bool from_commit, full_history;
};

/* Also tells whether the base differs from HEAD, which the same comparison shows. */
int seed_prepare(const struct seed_request *request, char **ret_part, bool *ret_dirty,
                 struct error *err);
int seed_plant(const struct workspace *workspace, int upper_fd, const struct owner *owner,
               struct error *err);
