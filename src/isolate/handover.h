/* handover.h - a plan's entries, and sources that are open already, on their way to a child that
 * was forked before they were known. Both ends are this program, on a packet socket. */
#pragma once

#include <stddef.h>

struct error;
struct plan;
struct sources;

enum {
    HANDOVER_FDS_MAX = 64
};

/* `sources` may be empty. A child that has gone is no failure here: its own report says why. */
int handover_send(int socket_fd, const struct plan *plan, const struct sources *sources,
                  struct error *err);
/* Fills `sources` only if the sender's weren't empty. */
int handover_receive(int socket_fd, struct plan *plan, struct sources *sources, struct error *err);

/* One packet, with descriptors. Receiving returns its length, and appends them to `fds`. */
int packet_send(int socket_fd, const void *data, size_t len, const int *fds, size_t fd_count);
int packet_receive(int socket_fd, void *data, size_t max_len, int **fds, size_t *fd_count);
