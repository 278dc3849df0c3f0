/* ignore.h - which paths stay out of a base and a patch: ignored, hidden and reserved ones. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/buf.h"
#include "base/strv.h"

/* One folder's gitignore rules, chained to those of the folders above it. */
struct ignore {
    const struct ignore *outer;
    size_t prefix_len;
    char *text;
    struct ignore_rule *rules;
    size_t count;
};

#define auto_ignore auto_cleanup(ignore_done)

/* Appends an ignore file to a folder's rule text. Later rules win. */
void ignore_add_text(struct buf *text, const char *data, size_t len);
/* `outer` is NULL at the top of a repository. */
struct ignore ignore_parse(const struct ignore *outer, const char *folder, const char *text);
void ignore_done(struct ignore *ignore);
/* For an entry of that folder, by its path from the workspace's top. */
bool ignore_matches(const struct ignore *ignore, const char *path, bool is_folder);

/* Whether a `hide` pattern covers the path, or everything that a folder there could hold. */
bool path_is_hidden(const struct strv *hide, const char *path, bool is_folder);
/* A name that git refuses to check out (.git, in any spelling that some file system takes for it;
 * a link called .gitmodules), or one of our own temporary names. */
bool name_is_reserved(const char *name, bool is_link);
