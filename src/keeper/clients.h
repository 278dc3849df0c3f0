/* clients.h - the keeper's connections, and what it says on them. */
#pragma once

#include "keeper/state.h"

/* Takes over the descriptor. */
struct client *client_add(struct keeper *keeper, int fd);
void client_accept(struct keeper *keeper);
void client_remove(struct keeper *keeper, struct client *client);

/* Checks the version too. */
int client_parse_request(const struct frame *frame, json_t **ret_request, struct error *err);
/* NULL is an empty reply. */
void client_reply(struct client *client, const json_t *reply);
void client_fail(struct client *client, const struct error *err);
/* These two accept NULL for a client. */
void client_notice(struct client *client, const char *text);
void client_notices(struct client *client, const struct strv *texts);
