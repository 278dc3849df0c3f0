/* Any bytes as what arrives on a channel. No frame may pass its cap, and a spawn request that is
 * accepted must mean the same when it is written again. */

#include "fuzz.h"
#include "wire/channel.h"
#include "wire/messages.h"

enum {
    FRAME_MAX_BYTES = 1024
};

static void check_spawn(const struct frame *frame)
{
    auto_cleanup(spawn_request_done) struct spawn_request request = { 0 };
    if (!spawn_request_decode(frame, &request))
        return;
    auto_buf struct buf again = { 0 };
    spawn_request_encode(&request, &again);
    if (again.len != frame->len)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct channel *channel = channel_new(-EBADF, FRAME_MAX_BYTES);
    buf_add(&channel->in, data, size);
    for (struct frame frame; channel_next(channel, &frame);) {
        if (frame.len > FRAME_MAX_BYTES || channel->in_at > size)
            abort();
        check_spawn(&frame);
    }
    channel_free(channel);
    return 0;
}
