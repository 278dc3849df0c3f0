/* dialog.h - the conversation between libredil and redil-review, on a socket that is its stdin.
 *
 *     libredil       DIALOG_REQUEST  {"version", "operation", "sandbox", its options}
 *     redil-review   DIALOG_PUT      {}: its stdout holds an archive for the sandbox (`sync` only)
 *     libredil       DIALOG_REPLY    {}, or {"error"} if the sandbox didn't take it
 *     redil-review   DIALOG_REPLY    {"notices", and "report" or "error"} */
#pragma once

#include "base/json.h"

struct channel;

enum {
    DIALOG_VERSION = 1
};

enum dialog_message {
    DIALOG_ENDED,
    DIALOG_REQUEST,
    DIALOG_PUT,
    DIALOG_REPLY,
};

/* Takes over the descriptor. */
struct channel *dialog_open(int fd);
void dialog_send(struct channel *channel, enum dialog_message type, const json_t *object);
/* Waits for a message. *ret_object is left alone if the other side has ended. */
enum dialog_message dialog_receive(struct channel *channel, json_t **ret_object);
