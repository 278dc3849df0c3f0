/* typed.h - match paths that the user typed against paths in the workspace. */
#pragma once

#include "review/review.h"

/* Makes each of `typed` relative to the checkout's top ("" is the top itself). A relative one is
 * read from the current folder if that gives a path in `known`, or a folder above one, and else
 * from the top, which is how redil prints them. One that gives neither fails if `must_match`, and
 * is otherwise left out. */
int typed_resolve(const struct review *review, const struct strv *typed, const struct strv *known,
                  bool must_match, struct strv *resolved, struct error *err);
/* Whether `path` is one of `resolved`, or lies beneath one. */
bool typed_covers(const struct strv *resolved, const char *path);
