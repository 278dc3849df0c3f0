/* export.h - read what confined `git fast-export` wrote. Trusts none of it. */
#pragma once

#include "review/history.h"

/* Appends the commits, and copies their content to the blobs. A malformed stream is -EBADMSG. */
int export_parse(const struct review *review, int fd, struct history *history, struct error *err);
