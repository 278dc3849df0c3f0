/* apply.h - what the two ways of applying share: into the checkout's files, or onto a branch. */
#pragma once

#include "review/capture.h"
#include "review/hold.h"
#include "review/ledger.h"

struct apply {
    struct review *review;
    int checkout_fd;
    bool check, again;
    struct strv typed_accepted, typed_paths;
    struct capture capture;
    struct ledger ledger;
    struct holds holds;
};

/* Each sets `ok`, `applied`, `changes` and `conflicts` in the report, and judges the holds. */
int apply_to_checkout(struct apply *apply, bool with_conflicts, json_t *report, struct error *err);
int apply_to_branch(struct apply *apply, const char *name, json_t *report, struct error *err);
