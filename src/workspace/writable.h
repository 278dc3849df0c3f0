/* writable.h - a sandbox's own layer. */
#pragma once

struct error;
struct workspace;

/* Makes it, with the private git folder; in copy mode, with all the files too. */
int writable_create(const struct workspace *workspace, struct error *err);
