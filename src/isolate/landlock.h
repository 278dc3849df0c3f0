/* landlock.h - a second wall behind the mounts: only the plan's files, and only as it says. */
#pragma once

struct error;
struct plan;

/* The kernel's Landlock version if we can use it, 0 if it has none, or -errno. */
int landlock_version(void);
/* Call it inside the new root, once new privileges are forbidden. */
int landlock_confine(const struct plan *plan, int version, struct error *err);
