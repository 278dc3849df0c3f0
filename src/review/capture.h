/* capture.h - a sandbox's changes, with their content copied where the agent can't alter it.
 *
 * The sandbox may be running. Everything after this step works from the copy, so what is checked
 * is what is applied. `rm` seals a capture, which then stands in for the layers. */
#pragma once

#include "review/review.h"

struct capture {
    struct changes changes; /* both sides of each are in the blobs */
    bool suspect;
    /* A file that wouldn't hold still; the list has what was read of it last. Else NULL. */
    char *restless;
};

#define auto_capture auto_cleanup(capture_done)

void capture_done(struct capture *capture);
int capture_take(const struct review *review, struct capture *capture, struct error *err);
/* Fails if a file was caught half written. */
int capture_require_steady(const struct review *review, const struct capture *capture,
                           struct error *err);
int capture_seal(const struct review *review, const struct capture *capture, struct error *err);

/* Copies the content that `base` has at `path` to the blobs, and checks that it is `version`. */
int capture_from_base(const struct review *review, const struct base *base, const char *path,
                      const struct file_version *version, struct error *err);

static inline void base_release(struct base **base)
{
    base_free(*base);
}

#define auto_base auto_cleanup(base_release)
