/* blobs.h - copies of file content, named by their git id, out of the agent's reach.
 *
 * A copy lasts for one operation unless it is kept. A link's content is its target. */
#pragma once

#include "review/flush.h"
#include "review/review.h"

/* Copies what is left of `from_fd`. The id is that of the copy, whatever the source does. */
int blob_add(const struct review *review, int from_fd, struct object_id *ret_id, struct error *err);
int blob_add_data(const struct review *review, const void *data, size_t len,
                  struct object_id *ret_id, struct error *err);
/* For content that is written piece by piece: fill the descriptor, then name it. */
int blob_open_draft(const struct review *review, struct error *err);
int blob_finish_draft(const struct review *review, int draft_fd, struct object_id *ret_id,
                      struct error *err);

/* Relative to the review folder. The caller frees the result. */
char *blob_path(const struct review *review, const struct object_id *id);
int blob_open(const struct review *review, const struct object_id *id, struct error *err);
/* Refuses content that no link can hold. The caller frees *ret_target. */
int blob_read_target(const struct review *review, const struct object_id *id, char **ret_target,
                     struct error *err);

/* Makes a version's content outlast this operation, once blobs_finish_keeping has succeeded. */
int blob_keep(const struct review *review, const struct file_version *version, struct flush *flush,
              struct error *err);
int blobs_finish_keeping(const struct review *review, const struct flush *flush, struct error *err);
/* Deletes the kept content that none of these changes names. Best effort. */
void blobs_keep_only(const struct review *review, const struct changes *changes);
