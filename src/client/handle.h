/* handle.h - what libredil's handles hold, for its own files and for redil-review. */
#pragma once

#include "redil.h"
#include "store/store.h"

struct channel;

struct redil {
    struct store store;
    struct redil_hooks hooks;
};

struct redil_box {
    struct redil *redil;
    struct box box;
    struct box_label label;
    struct channel *keeper; /* NULL until something needs the keeper */
};

void redil_notice(const struct redil *redil, const char *text);
