/* history.h - folders of git objects for git inside to borrow. They are parts of the cache, so
 * neither a later commit nor a `git gc` on the host changes them. */
#pragma once

#include "base/strv.h"

struct error;
struct manifest;
struct pin_request;

/* Every object that the repository has. Both append the parts to `parts`. */
int history_link_all(const struct pin_request *request, struct strv *parts, struct error *err);
/* HEAD alone, without the content of its hidden files. */
int history_pack_head(const struct pin_request *request, const struct manifest *base,
                      struct strv *parts, struct error *err);
