/* channel.h - frames over one stream socket. Neither end ever blocks on the other, unless it asks
 * to. The peer may be hostile: a frame's length is capped, and its content is the caller's to
 * check. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"

struct frame {
    uint32_t type;
    uint32_t command; /* the command that it is about, or 0 */
    const char *data; /* valid until the channel is read again */
    size_t len;
};

struct channel {
    int fd;
    size_t max_frame_bytes;
    struct buf in, out;
    size_t in_at, out_at;
    bool ended;  /* nothing more will arrive, or what did was malformed */
    bool broken; /* nothing more can be sent */
};

/* Takes over the descriptor. */
struct channel *channel_new(int fd, size_t max_frame_bytes);
void channel_free(struct channel *channel);

void channel_send(struct channel *channel, uint32_t type, uint32_t command, const void *data,
                  size_t len);
/* Writes what the socket takes now. */
void channel_flush(struct channel *channel);
/* Waits up to `timeout_ms` (-1: for ever) for everything to be written. */
void channel_drain(struct channel *channel, int timeout_ms);
size_t channel_backlog(const struct channel *channel);
/* What to poll for. */
short channel_events(const struct channel *channel);

/* Reads what has arrived. */
void channel_fill(struct channel *channel);
bool channel_next(struct channel *channel, struct frame *ret_frame);
/* Waits for the next frame; false at the end of the stream. */
bool channel_receive(struct channel *channel, struct frame *ret_frame);

/* Copies a payload that must be exactly `size` bytes. */
bool frame_read(const struct frame *frame, void *ret_value, size_t size);
