/* endings.h - give a commit the line endings that `git add` would in the checkout. */
#pragma once

#include "review/review.h"

/* Turns CRLF into LF in each `after` that core.autocrlf or the checkout's attributes call text,
 * unless the base commit has that file with CRLF too. */
int endings_normalize(const struct review *review, struct changes *changes, struct error *err);
