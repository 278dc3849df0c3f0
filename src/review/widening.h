/* widening.h - changes that would give later sandboxes more, which no name gives away. */
#pragma once

#include "review/review.h"

/* If giving `path` this version would do that, sets *ret_reason, which the caller frees. */
int widening_find(const struct review *review, int checkout_fd, const char *path,
                  const struct file_version *version, char **ret_reason, struct error *err);
