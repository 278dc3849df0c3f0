#include "review/endings.h"

#include <string.h>

#include "base/error.h"
#include "base/io.h"
#include "review/blobs.h"
#include "review/changelist.h"
#include "workspace/git.h"

enum {
    TEXT_MAX_BYTES = 64 << 20
};

/* As in git, a NUL or a CR on its own makes a file binary. */
static bool is_text_with_crlf(const struct buf *content)
{
    const char *first = strchr(buf_str(content), '\r');
    for (const char *cr = first; cr; cr = strchr(cr + 1, '\r'))
        if (cr[1] != '\n')
            return false;
    return first && strlen(content->data) == content->len;
}

static int read_attribute(const char *checkout, const char *name, const char *path,
                          char **ret_value, struct error *err)
{
    auto_free char *line = NULL;
    int r = git_ask(checkout, GIT_ARGS("check-attr", name, "--", path), &line, err);
    const char *last = line ? strrchr(line, ' ') : NULL;
    *ret_value = xstrdup(last ? last + 1 : "");
    return r;
}

static bool has_autocrlf(const char *checkout)
{
    struct error ignored;
    auto_free char *value = NULL;
    return git_ask(checkout, GIT_ARGS("config", "--type=bool-or-str", "core.autocrlf"), &value,
                   &ignored) == 0 &&
           strcmp(value, "false") != 0;
}

static bool was_stored_with_crlf(const struct workspace *workspace, const char *path)
{
    if (!workspace->base.commit)
        return false;
    struct error ignored;
    auto_free char *name = xasprintf("%s:%s", workspace->base.commit, path);
    auto_buf struct buf stored = { 0 };
    struct git_call call = { workspace->checkout, GIT_ARGS("cat-file", "blob", name),
                             .output = &stored };
    return git_status_of(&call, &ignored) == 0 && strstr(buf_str(&stored), "\r\n");
}

/* Returns 1, 0 or -errno. */
static int is_stored_with_lf(const struct workspace *workspace, const char *path, struct error *err)
{
    auto_free char *text = NULL;
    auto_free char *eol = NULL;
    int r = read_attribute(workspace->checkout, "text", path, &text, err);
    if (r < 0 || strcmp(text, "unset") == 0 ||
        (r = read_attribute(workspace->checkout, "eol", path, &eol, err)) < 0)
        return r;
    return (strcmp(text, "unspecified") != 0 || strcmp(eol, "unspecified") != 0 ||
            has_autocrlf(workspace->checkout)) &&
           !was_stored_with_crlf(workspace, path);
}

static int normalize(const struct review *review, struct change *change, struct error *err)
{
    auto_close int fd = blob_open(review, &change->after.id, err);
    if (fd < 0)
        return fd;
    auto_buf struct buf content = { 0 };
    if (fd_read_all(fd, TEXT_MAX_BYTES, &content) < 0 || !is_text_with_crlf(&content))
        return 0;
    int r = is_stored_with_lf(&review->workspace, change->path, err);
    if (r <= 0)
        return r;
    size_t len = 0;
    for (size_t i = 0; i < content.len; i++)
        if (content.data[i] != '\r')
            content.data[len++] = content.data[i];
    return blob_add_data(review, content.data, len, &change->after.id, err);
}

int endings_normalize(const struct review *review, struct changes *changes, struct error *err)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < changes->count; i++)
        if (mode_is_regular(changes->items[i].after.mode))
            r = normalize(review, &changes->items[i], err);
    return r;
}
