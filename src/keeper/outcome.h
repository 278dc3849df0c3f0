/* outcome.h - how a command ended, in the words and numbers that its caller gets. */
#pragma once

#include "keeper/state.h"

/* {outcome, exit_code, duration_ms, retryable, message, truncated}, with `limit` and `signal`
 * where they apply. */
json_t *outcome_of(const struct keeper *keeper, const struct command *command);
const char *cause_name(enum cause cause);
