/* requests.h - what a client may ask of a running sandbox's keeper. */
#pragma once

#include "keeper/state.h"

/* Handles all that has arrived. Returns false once the client has left or broken the protocol. */
bool requests_serve(struct keeper *keeper, struct client *client);
/* Lets go of whatever the client held. */
void requests_abandon(struct keeper *keeper, struct client *client);
/* Answers those that wait for background processes to end, once they have. */
void requests_settle(struct keeper *keeper);
