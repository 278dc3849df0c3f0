/* share.h - a layer of ignored files, such as node_modules, that the policy shows all the same.
 * It is hard-linked, so it isn't pinned: an edit in place on the host shows through. */
#pragma once

#include "base/strv.h"

struct error;
struct pin;
struct pin_request;

/* Appends the paths that `patterns` choose among those left out of the base to `shared`. Sets
 * *ret_part only if there are any. */
int share_prepare(const struct pin_request *request, const struct pin *pin,
                  const struct strv *patterns, struct strv *shared, char **ret_part,
                  struct error *err);
