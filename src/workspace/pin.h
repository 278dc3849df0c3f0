/* pin.h - make a base in the cache, or find that the latest one will do. */
#pragma once

#include "workspace/manifest.h"

struct cache;
struct repository;
struct store;

struct pin_request {
    const struct store *store;
    struct cache *cache;
    const struct repository *repository;
    const struct strv *hide;
};

struct pin {
    struct strv layers; /* parts, topmost first; the first has the manifest */
    struct manifest manifest;
    struct strv left_out, unreadable; /* as in struct scan */
    struct strv lacking;              /* as in struct draft */
};

#define auto_pin auto_cleanup(pin_done)

void pin_done(struct pin *pin);
/* The files as they are now. */
int pin_checkout(const struct pin_request *request, struct pin *pin, struct error *err);
/* The files of the repository's `commit`. */
int pin_commit(const struct pin_request *request, struct pin *pin, struct error *err);
/* After pin_commit: sets `left_out` to what the checkout ignores and the commit has room for. */
int pin_find_left_out(const struct pin_request *request, struct pin *pin, struct error *err);
