/* journal.h - the record of an apply in progress, and how to finish or undo one from it alone.
 *
 * An apply stages its files in a folder in the checkout, then only renames: what it replaces moves
 * into that folder. It takes effect at one instant, when its draft ledger becomes the ledger.
 * The record is kept in the store, because whatever is in a checkout may have come from an agent.
 * The caller holds the checkout's lock. */
#pragma once

#include "review/review.h"

/* In the stage: every new file is there, so one that is missing has been put in place. */
#define STAGE_READY "ready"

struct journal {
    char *stage; /* a name at the checkout's top */
    char *draft; /* a name in the sandbox's review folder */
    /* In the order of the renames, removals first. Entry N's files in the stage are N.old and
     * N.new. */
    struct changes moves;
    struct strv new_folders; /* that the moves create; parents first */
};

#define auto_journal auto_cleanup(journal_done)

struct stage_slot {
    char name[32];
};

struct stage_slot stage_slot(size_t index, const char *use);

void journal_done(struct journal *journal);
/* The draft must exist by now, and the stage not yet. */
int journal_save(const struct review *review, const struct journal *journal, struct error *err);
/* Ends the checkout's recorded apply, whichever sandbox it came from: undoes it unless it took
 * effect, then clears up. Safe to interrupt. Returns 1 if it undid one, 0, or -errno. */
int journal_settle(struct review *review, int checkout_fd, struct error *err);
/* journal_settle, for an apply that an earlier process left. Tells the user. */
int journal_recover(struct review *review, int checkout_fd, struct error *err);
