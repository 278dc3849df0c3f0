/* Any bytes as a path, a newline and an ignore file. A later rule must have the last word. */

#include <string.h>

#include "fuzz.h"
#include "workspace/ignore.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *text = (const char *)data;
    const char *newline = size ? memchr(text, '\n', size) : NULL;
    if (!newline)
        return 0;
    size_t path_len = (size_t)(newline - text);
    auto_free char *path = xstrndup(text, path_len);
    auto_buf struct buf rules = { 0 };
    ignore_add_text(&rules, newline + 1, size - path_len - 1);
    auto_ignore struct ignore outer = ignore_parse(NULL, "", buf_str(&rules));
    ignore_matches(&outer, path, size & 1);
    name_is_reserved(path, true);
    auto_ignore struct ignore inner = ignore_parse(&outer, "", "!*\n");
    if (*path && path[strlen(path) - 1] != '/' && ignore_matches(&inner, path, size & 1))
        abort();
    return 0;
}
