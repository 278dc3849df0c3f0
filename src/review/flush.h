/* flush.h - make a batch of new files survive a power cut. Failures are -errno.
 *
 * A few files are synced one by one. Past that, one sync of the file system is quicker. */
#pragma once

#include <stddef.h>

struct flush {
    size_t count;
};

int flush_file(struct flush *flush, int fd);
/* Ends the batch, and syncs `folder` beneath `dir_fd`, which is on the same file system. */
int flush_finish(const struct flush *flush, int dir_fd, const char *folder);
