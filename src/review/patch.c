/* Git gets two commits that hold only the changed paths, so the cost follows the size of the
 * change and not of the repository. */
#include "review/patch.h"

#include <string.h>

#include "base/io.h"
#include "review/changelist.h"
#include "review/confined.h"
#include "review/import.h"

enum {
    SUMMARY_MAX_BYTES = 1 << 30
};

static void import_side(struct import *import, const struct changes *changes, bool after)
{
    import_printf(import, "commit refs/%s\ncommitter redil <> 0 +0000\ndata 0\n",
                  after ? "after" : "before");
    for (size_t i = 0; i < changes->count; i++) {
        const struct change *change = &changes->items[i];
        const struct file_version *version = after ? &change->after : &change->before;
        if (version->mode)
            import_add_file(import, change->path, version);
    }
}

/* `options` are words of ours for `git diff-tree`. */
static int run_diff(const struct review *review, const struct changes *changes, const char *options,
                    struct error *err)
{
    auto_close int output_fd = review_open_scratch(review, err);
    if (output_fd < 0 || changes->count == 0)
        return take_fd(&output_fd);
    auto_import struct import import = import_begin(review);
    import_side(&import, changes, false);
    import_side(&import, changes, true);
    int r = import_finish(&import, err);
    if (r < 0)
        return r;
    /* A shell joins the two steps, since each jail costs more than either of them. */
    auto_free char *script = xasprintf("git fast-import --quiet --force --depth=0 && "
                                       "exec git diff-tree -r -M %s refs/before refs/after",
                                       options);
    const char *const argv[] = { "/bin/sh", "-c", script, NULL };
    struct confined git = { .argv = argv, .input_fd = import.fd, .output_fd = output_fd };
    r = confined_run(review, &git, err);
    if (r != 0)
        return error_wrap(err, r < 0 ? r : -EIO, "compare the files with git");
    lseek(output_fd, 0, SEEK_SET);
    return take_fd(&output_fd);
}

int patch_render(const struct review *review, const struct changes *changes,
                 enum redil_diff_format format, struct error *err)
{
    const char *options = format == REDIL_DIFF_STAT          ? "--stat"
                          : format == REDIL_DIFF_NAME_STATUS ? "--name-status"
                                                             : "--patch --binary";
    return run_diff(review, changes, options, err);
}

void patch_summary_done(struct patch_summary *summary)
{
    free(take_ptr(&summary->entries));
    summary->count = 0;
}

/* The NUL-terminated field at *at, or "" past the end. */
static const char *take_field(const struct buf *text, size_t *at)
{
    const char *field = *at < text->len ? text->data + *at : "";
    *at += strlen(field) + 1;
    return field;
}

/* "ADDED\tDELETED\tPATH", or for a rename no PATH and then two more fields. */
static bool parse_entry(const struct buf *text, size_t *at, const struct changes *changes,
                        struct patch_entry *entry)
{
    const char *added = take_field(text, at);
    const char *deleted = strchr(added, '\t');
    const char *path = deleted ? strchr(++deleted, '\t') : NULL;
    if (!path)
        return false;
    entry->binary = *added == '-';
    entry->added_lines = entry->binary ? 0 : strtoull(added, NULL, 10);
    entry->deleted_lines = entry->binary ? 0 : strtoull(deleted, NULL, 10);
    bool renamed = !*++path;
    entry->source = renamed ? changelist_find(changes, take_field(text, at)) : NULL;
    entry->change = changelist_find(changes, renamed ? take_field(text, at) : path);
    return entry->change && (entry->source || !renamed);
}

int patch_summarize(const struct review *review, const struct changes *changes,
                    struct patch_summary *summary, struct error *err)
{
    auto_close int fd = run_diff(review, changes, "--numstat -z", err);
    if (fd < 0)
        return fd;
    auto_buf struct buf text = { 0 };
    int r = fd_read_all(fd, SUMMARY_MAX_BYTES, &text);
    if (r < 0)
        return error_code(err, r, "read git's summary of the changes");
    for (size_t at = 0; at < text.len;)
        if (!parse_entry(&text, &at, changes, ARRAY_APPEND(summary->entries, summary->count)))
            return error_set(err, EBADMSG, "git's summary of the changes is malformed");
    return 0;
}
