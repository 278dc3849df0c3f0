/* content.h - read one file or link that someone else may be changing. Failures are -errno. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "workspace/object.h"

struct error;

/* Opens a regular file for reading, following no link and never blocking; -EINVAL for anything
 * else. `ret_stat` may be NULL. */
int content_open(int dir_fd, const char *path, struct stat *ret_stat);
/* The same, but a link gives a file that holds its target. */
int content_open_either(int root_fd, const char *path);
/* A file in memory that holds these bytes. */
int content_open_bytes(const void *data, size_t len);
/* The blob id of a file, or of a link if `st_mode` says so. What a file has gained beyond `size`
 * is left out, so a log that is being written has an id too. */
int content_hash(enum object_hash hash, int dir_fd, const char *name, mode_t st_mode, uint64_t size,
                 struct object_id *ret_id);
/* Whether a failure only means that the entry was removed or replaced since it was listed. */
bool content_has_vanished(int result);
/* Layers have no set-id bits, and their owner can always read them and delete from them. */
mode_t content_stored_mode(mode_t st_mode);
int content_refuse_unreadable(const char *path, struct error *err);
/* 1 if overlayfs shows nothing of lower layers in this open folder of an upper one. */
int content_is_opaque(int folder_fd);
