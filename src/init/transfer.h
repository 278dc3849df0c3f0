/* transfer.h - file requests. They run inside as the workload's user, so a link that the agent
 * planted can only lead to what the agent could reach anyway. */
#pragma once

#include <stdint.h>

#include "base/strv.h"

/* The archive is on stdin or stdout. A failure's text goes to stderr, and the status is its
 * errno. */
int transfer_run(uint32_t flags, const struct strv *argv);
