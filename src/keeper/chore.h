/* chore.h - run a function in a child process and get its answer as JSON. */
#pragma once

#include "keeper/state.h"

typedef int chore_work(const struct keeper *keeper, const void *context, json_t *answer,
                       struct error *err);

int chore_start(struct chore *chore, const struct keeper *keeper, chore_work *work,
                const void *context, struct error *err);
/* Call it when chore->fd is readable. Returns whether the answer is complete. */
bool chore_read(struct chore *chore);
/* Waits for the answer, or gives the work's own failure. */
int chore_finish(struct chore *chore, json_t **ret_answer, struct error *err);
void chore_cancel(struct chore *chore);
/* All of it at once. Gives up if `client_fd` hangs up meanwhile. */
int chore_run(const struct keeper *keeper, chore_work *work, const void *context, int client_fd,
              json_t **ret_answer, struct error *err);
