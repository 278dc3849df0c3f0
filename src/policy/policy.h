/* policy.h - what a sandbox may do, after every layer and the ceiling have had their say. */
#pragma once

#include <stdbool.h>

#include "base/controls.h"
#include "base/json.h"
#include "base/strv.h"

struct error;

struct policy_mount {
    char *from; /* absolute, on the host */
    char *to;   /* absolute and normalized, inside */
};

struct policy {
    char *profile;
    unsigned require; /* bit N: control N must be enforced */

    /* Patterns for glob_covers(), relative to the workspace's top. */
    bool has_scope; /* with it, an empty `scope` holds every change */
    struct strv scope;
    struct strv hide;
    struct strv share;
    bool full_history;
    bool copy_mode;

    struct strv tests; /* shell text */
    struct policy_mount *mounts;
    size_t mount_count;
    struct strv caches; /* kinds: cargo, go, maven, npm, pip */
    struct strv env;    /* NAME=VALUE */

    struct limits limits;
    uint64_t ceiling[LIMIT_COUNT]; /* what no later request may exceed; 0 where there is none */
};

#define auto_policy auto_cleanup(policy_done)

void policy_done(struct policy *policy);

/* The command line's layer, as typed. NULL and empty lists leave a setting alone. */
struct policy_flags {
    const char *file;    /* --policy */
    const char *profile; /* --profile */
    const char *limits[LIMIT_COUNT];
    struct strv tests;  /* --test */
    struct strv env;    /* --env K[=V] */
    struct strv mounts; /* --mount SRC[:DST] */
    struct strv caches; /* --cache */
};

struct policy_sources {
    const char *checkout; /* whose redil.yaml applies; NULL for none */
    int store_fd;         /* the state folder, which records what `redil trust` accepted */
    const struct policy_flags *flags;
};

/* Reads and merges every layer. On failure *ret_policy is left alone. */
int policy_load(const struct policy_sources *sources, struct policy *ret_policy, struct error *err);

/* The stored form (policy.json): complete, versioned, and the same bytes for the same policy. */
enum {
    POLICY_FORMAT = 1
};
json_t *policy_to_json(const struct policy *policy);
int policy_from_json(const json_t *stored, struct policy *ret_policy, struct error *err);
