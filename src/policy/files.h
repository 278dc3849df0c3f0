/* files.h - a layer's bytes, read once. Private to this folder. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"

struct error;

/* The ceiling or the user's file. Returns 1, or 0 if there is none. */
int files_read_optional(const char *path, struct buf *bytes, struct error *err);
/* The checkout's file, which a stranger may have made. Returns 1, or 0 if there is none. */
int files_read_hostile(const char *path, struct buf *bytes, struct error *err);
/* A file that the user typed, which may be a pipe. The caller frees *ret_folder, where its
 * relative paths start. */
int files_read_named(const char *path, struct buf *bytes, char **ret_folder, struct error *err);
/* Whether `named` is the entry at `path`, or leads to it. */
bool files_are_same(const char *named, const char *path);

/* trust.c: fails unless `redil trust` accepted these bytes for this checkout. */
int trust_check(int store_fd, const char *checkout, const struct buf *bytes, struct error *err);
