/* toolchains.h - the folders that programs on the caller's PATH need, outside the system's. */
#pragma once

#include "base/strv.h"

struct toolchains {
    /* Given. Paths have their links resolved. */
    struct strv rules;   /* the data file's `toolchain` lines, without that word */
    struct strv visible; /* folders that are inside already */
    const char *home;
    const char *store;
    /* Found. */
    struct strv folders;
    struct strv env; /* PATH, and what the rules set */
};

#define auto_toolchains auto_cleanup(toolchains_done)

void toolchains_find(struct toolchains *toolchains, const char *search_path);
void toolchains_done(struct toolchains *toolchains);
