/* install.h - write a merge's result into the checkout, all or nothing. */
#pragma once

#include "review/ledger.h"
#include "review/merge.h"

/* Saves `ledger` in the same transaction. Fails with -ESTALE if the user changes one of the files
 * meanwhile. The caller holds the checkout's lock, and has called journal_recover. */
int install_merge(struct review *review, int checkout_fd, const struct merge *merge,
                  const struct ledger *ledger, struct error *err);
