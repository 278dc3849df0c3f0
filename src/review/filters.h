/* filters.h - put files in the form that the repository stores them in, running none of its
 * filters. A workspace holds them as the checkout shows them, which for LFS is another form. */
#pragma once

#include "review/review.h"

/* Lists the paths that LFS manages. Fails if any other filter applies to one of `paths`:
 * it may be what encrypts the file. */
int filters_find_lfs(const struct review *review, const struct strv *paths, struct strv *lfs_paths,
                     struct error *err);
/* Adds the content of each LFS file in `changes` to the repository's LFS store, and makes its
 * `after` the pointer. */
int filters_store_lfs(const struct review *review, const struct strv *lfs_paths,
                      struct changes *changes, struct error *err);
