/* merge_report.h - the parts of a report that `apply` and `sync` both put into words. */
#pragma once

#include "base/json.h"

/* The exact bytes of an entry's `path`. The caller frees the result. */
char *merge_report_path(const json_t *entry);
/* Says each conflict, and returns their number. */
size_t merge_report_say_conflicts(const json_t *report);
