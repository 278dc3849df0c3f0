/* links.h - where a link would lead, worked out from names without following it. */
#pragma once

#include "review/review.h"

/* Lists each path that the link at `path` passes, from the checkout's top, by way of the checkout's
 * links with `incoming` laid over them. Returns 1 if it leaves the tree, 0, or -errno. */
int links_trace(const struct review *review, int checkout_fd, const struct changes *incoming,
                const char *path, const char *target, struct strv *passed, struct error *err);
