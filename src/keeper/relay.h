/* relay.h - a command's streams and signals, between its client and init. */
#pragma once

#include "keeper/state.h"

/* Both return false if the frame breaks the protocol. */
bool relay_from_init(struct keeper *keeper, const struct frame *frame);
bool relay_from_client(struct keeper *keeper, struct client *client, const struct frame *frame);
/* Lets commands write more, unless their readers are behind. */
void relay_grant_credit(struct keeper *keeper);
