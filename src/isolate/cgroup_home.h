/* cgroup_home.h - where on this host a sandbox's cgroups may go. */
#pragma once

#include <stdbool.h>

#include "isolate/cgroup.h"

/* The folders of this process's own cgroups; NULL where there is no such hierarchy. */
struct cgroup_home {
    char *unified;
    char *legacy[CGROUP_CONTROLLERS];
};

#define auto_cgroup_home auto_cleanup(cgroup_home_done)

extern const char *const cgroup_controller_names[CGROUP_CONTROLLERS];

struct cgroup_home cgroup_home_find(void);
/* The same, from the text of /proc/self/cgroup and /proc/self/mountinfo. */
struct cgroup_home cgroup_home_parse(const char *membership, const char *mounts);
void cgroup_home_done(struct cgroup_home *home);

/* Whether the v2 list `file` in `folder` names the controller. */
bool cgroup_lists(const char *folder, const char *file, enum cgroup_controller controller);
/* Asks systemd for a delegated scope and moves this process into a leaf of it. Returns the
 * scope's folder, which the caller frees, or NULL. */
char *cgroup_home_request_scope(const char *id);
