/* timeline.h - one line of the log, as people read it. */
#pragma once

#include "base/buf.h"

/* Appends whole lines, with all that came from the log escaped. */
void timeline_add(struct buf *out, const char *line, size_t len);
