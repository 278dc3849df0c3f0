/* glance.h - a cheap proof that a small writable layer is as it was, which spares most commands
 * that only read the process that a survey takes. */
#pragma once

#include "keeper/state.h"

/* A digest of the layer's names and stat data. Empty if the layer is large, partly unreadable, or
 * so fresh that another write could leave the same times. */
struct digest glance_take(const struct keeper *keeper);
