/* scan.h - draft a base from the checkout as it is now: tracked files, and untracked ones that
 * aren't ignored. What is hidden is never listed, and nor is a folder whose stamp still holds. */
#pragma once

#include "workspace/draft.h"

struct repository;

struct scan {
    const struct repository *repository;
    int checkout_fd;
    const char *state_folder; /* left out, should it be in the checkout */
    struct strv left_out;     /* the topmost ignored paths */
    struct strv unreadable;   /* untracked paths that had to be left out too */
};

#define auto_scan auto_cleanup(scan_done)

void scan_done(struct scan *scan);
/* Fills in folders and names. */
int scan_list(struct scan *scan, struct draft *draft, struct error *err);
/* Then finds which files still have their previous content, and gives those their ids. */
int scan_compare(const struct scan *scan, struct draft *draft, struct error *err);
