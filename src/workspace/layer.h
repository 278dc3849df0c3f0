/* layer.h - store a draft's files as an overlayfs layer: all of them, or only how they differ from
 * the latest full layer. A file that an earlier layer has is hard-linked, not copied. */
#pragma once

#include "workspace/draft.h"

struct layer_sources {
    int checkout_fd;       /* negative: new files have their ids, and the caller writes them */
    int full_fd, delta_fd; /* the previous base's layers, where it has them */
    const struct manifest *full;
};

/* Whether a delta would be small beside the whole. */
bool layer_delta_pays(const struct draft *draft, const struct manifest *full);
/* Fills the empty folder `layer_fd` and gives every file its id. -EPERM for a delta means that
 * this file system has no whiteouts. */
int layer_fill(struct draft *draft, const struct layer_sources *sources, bool as_delta,
               int layer_fd, struct error *err);
