/* import.h - write a stream for `git fast-import`.
 *
 * Names are quoted and content is counted, so nothing that the agent chose can become a command.
 * The first failure is remembered, and import_finish reports it. */
#pragma once

#include "base/error.h"
#include "review/review.h"

struct import {
    const struct review *review;
    int fd;
    struct buf pending;
    int result;
    struct error failure;
};

#define auto_import auto_cleanup(import_done)
#define import_printf(import, ...) buf_printf(&(import)->pending, __VA_ARGS__)

struct import import_begin(const struct review *review);
void import_done(struct import *import);
/* A "data" command. */
void import_add_data(struct import *import, const char *data, size_t len);
/* Gives `path` this version, whose content is in the blobs, or deletes it. */
void import_add_file(struct import *import, const char *path, const struct file_version *version);
/* Leaves the whole stream in import->fd, which is positioned at its start. */
int import_finish(struct import *import, struct error *err);
