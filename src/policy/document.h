/* document.h - the part of YAML that a policy may use, as a tree that remembers its lines.
 *
 * The text may be hostile. Nothing here knows a policy's keys, and nothing does I/O. */
#pragma once

#include <stddef.h>

#include "base/buf.h"

struct error;

enum {
    DOCUMENT_MAX_BYTES = 256 * 1024,
    DOCUMENT_MAX_DEPTH = 16,
    DOCUMENT_MAX_NODES = 10000
};

enum node_kind {
    NODE_EMPTY,
    NODE_TEXT,
    NODE_LIST,
    NODE_MAP,
};

struct node {
    enum node_kind kind;
    unsigned line; /* from 1; of the key, for a map's member */
    char *key;     /* for a map's member */
    char *text;    /* for NODE_TEXT */
    struct node *children;
    size_t count;
};

#define auto_node auto_cleanup(node_done)

void node_done(struct node *node);

/* Appends the text as UTF-8 with no byte-order mark. */
int document_decode(const char *file, const struct buf *bytes, struct buf *out, struct error *err);
/* Refuses repeated keys, anchors, aliases, tags and a second document. Failures read
 * "FILE:LINE: KEY: cause". `root` starts zeroed, and needs node_done even after a failure. */
int document_parse(const char *file, const struct buf *bytes, struct node *root, struct error *err);
