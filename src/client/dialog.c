#include "client/dialog.h"

#include "base/error.h"
#include "wire/channel.h"

enum {
    MESSAGE_MAX_BYTES = 1 << 30
};

struct channel *dialog_open(int fd)
{
    return channel_new(fd, MESSAGE_MAX_BYTES);
}

void dialog_send(struct channel *channel, enum dialog_message type, const json_t *object)
{
    auto_buf struct buf text = { 0 };
    json_add_to_buf(&text, object);
    channel_send(channel, type, 0, text.data, text.len);
    channel_drain(channel, -1);
}

enum dialog_message dialog_receive(struct channel *channel, json_t **ret_object)
{
    struct frame frame;
    struct error ignored;
    if (!channel_receive(channel, &frame) ||
        json_parse_object(frame.data, frame.len, ret_object, &ignored) < 0)
        return DIALOG_ENDED;
    return (enum dialog_message)frame.type;
}
