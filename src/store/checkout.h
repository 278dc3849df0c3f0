/* checkout.h - which checkout a folder belongs to, found without running git. */
#pragma once

#include <stdbool.h>

struct error;

/* The top of the git work tree around `folder`, else that folder, with links resolved. The
 * caller frees *ret_path. `ret_is_git` may be NULL. */
int checkout_around(const char *folder, char **ret_path, bool *ret_is_git, struct error *err);
/* Whether a --workspace value names a remote repository rather than a folder. */
bool checkout_is_url(const char *source);
