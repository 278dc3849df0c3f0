/* opening.h - a keeper's first request, which leaves it with a running sandbox or with nothing.
 * Success is answered here, and failure by the caller. */
#pragma once

#include "keeper/state.h"

int opening_create(struct keeper *keeper, struct client *client, const json_t *request,
                   struct error *err);
/* -EWOULDBLOCK if another process has the sandbox's lock. */
int opening_start(struct keeper *keeper, struct client *client, const json_t *request,
                  struct error *err);
