#include "wire/channel.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

enum {
    READ_MIN_BYTES = 4000,
    READ_MAX_BYTES = 256 * 1024
};

struct header {
    uint32_t len;
    uint32_t type;
    uint32_t command;
};

struct channel *channel_new(int fd, size_t max_frame_bytes)
{
    struct channel *channel = xcalloc(1, sizeof(*channel));
    channel->fd = fd;
    channel->max_frame_bytes = max_frame_bytes;
    return channel;
}

void channel_free(struct channel *channel)
{
    if (!channel)
        return;
    fd_close(&channel->fd);
    buf_done(&channel->in);
    buf_done(&channel->out);
    free(channel);
}

void channel_send(struct channel *channel, uint32_t type, uint32_t command, const void *data,
                  size_t len)
{
    if (channel->broken)
        return;
    struct header header = { (uint32_t)len, type, command };
    buf_add(&channel->out, &header, sizeof(header));
    buf_add(&channel->out, data, len);
}

size_t channel_backlog(const struct channel *channel)
{
    return channel->out.len - channel->out_at;
}

short channel_events(const struct channel *channel)
{
    return (short)(POLLIN | (channel_backlog(channel) ? POLLOUT : 0));
}

void channel_flush(struct channel *channel)
{
    while (channel_backlog(channel)) {
        ssize_t sent = send(channel->fd, channel->out.data + channel->out_at,
                            channel_backlog(channel), MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0 && (errno == EAGAIN || errno == EINTR))
            break;
        channel->broken = sent < 0;
        channel->out_at = sent < 0 ? channel->out.len : channel->out_at + (size_t)sent;
    }
    if (channel->out_at >= channel_backlog(channel)) {
        buf_drop_front(&channel->out, channel->out_at);
        channel->out_at = 0;
    }
}

void channel_drain(struct channel *channel, int timeout_ms)
{
    do
        channel_flush(channel);
    while (channel_backlog(channel) &&
           poll(&(struct pollfd){ channel->fd, POLLOUT, 0 }, 1, timeout_ms) != 0);
}

void channel_fill(struct channel *channel)
{
    if (channel->ended)
        return;
    buf_drop_front(&channel->in, channel->in_at);
    channel->in_at = 0;
    /* The buffer grows with the traffic, so that a quiet sandbox stays small. */
    size_t want = MIN_OF(MAX_OF(channel->in.capacity / 2, READ_MIN_BYTES), READ_MAX_BYTES);
    ssize_t got = recv(channel->fd, buf_reserve(&channel->in, want), want, MSG_DONTWAIT);
    buf_commit(&channel->in, got < 0 ? 0 : (size_t)got);
    channel->ended = got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR);
    if (got == (ssize_t)want && want < READ_MAX_BYTES)
        buf_reserve(&channel->in, channel->in.capacity);
}

bool channel_next(struct channel *channel, struct frame *ret_frame)
{
    struct header header;
    size_t left = channel->in.len - channel->in_at;
    if (left < sizeof(header))
        return false;
    const char *start = channel->in.data + channel->in_at;
    memcpy(&header, start, sizeof(header));
    if (header.len > channel->max_frame_bytes) {
        channel->ended = true;
        return false;
    }
    if (left - sizeof(header) < header.len)
        return false;
    *ret_frame = (struct frame){ header.type, header.command, start + sizeof(header), header.len };
    channel->in_at += sizeof(header) + header.len;
    return true;
}

bool channel_receive(struct channel *channel, struct frame *ret_frame)
{
    while (!channel_next(channel, ret_frame)) {
        if (channel->ended)
            return false;
        channel_flush(channel);
        poll(&(struct pollfd){ channel->fd, channel_events(channel), 0 }, 1, -1);
        channel_fill(channel);
    }
    return true;
}

bool frame_read(const struct frame *frame, void *ret_value, size_t size)
{
    if (frame->len != size)
        return false;
    memcpy(ret_value, frame->data, size);
    return true;
}
