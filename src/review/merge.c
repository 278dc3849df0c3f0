#include "review/merge.h"

#include <string.h>

#include "base/error.h"
#include "base/io.h"
#include "base/path.h"
#include "review/blobs.h"
#include "review/changelist.h"
#include "review/confined.h"
#include "review/patch.h"

enum {
    BINARY_PROBE_BYTES = 8000, /* as git has it */
    MERGE_FILE_MAX_CONFLICTS = 127,
};

struct merge merge_begin(const struct changes *incoming, const char *destination_name,
                         const char *source_name)
{
    struct merge merge = { incoming, xcalloc(incoming->count + 1, sizeof(struct step)),
                           incoming->count, destination_name, source_name };
    for (size_t i = 0; i < merge.count; i++)
        merge.steps[i].incoming = &incoming->items[i];
    return merge;
}

void merge_done(struct merge *merge)
{
    for (size_t i = 0; i < merge->count; i++)
        free(merge->steps[i].obstacle);
    free(merge->steps);
    *merge = (struct merge){ 0 };
}

struct step *merge_find(const struct merge *merge, const char *path)
{
    const struct change *change = changelist_find(merge->incoming, path);
    return change ? &merge->steps[change - merge->incoming->items] : NULL;
}

bool step_writes(const struct step *step)
{
    return !file_version_equal(&step->present, &step->result);
}

bool merge_removes(const struct merge *merge, const char *path)
{
    const struct step *step = merge_find(merge, path);
    return step && step->present.mode && !step->result.mode;
}

void step_block(struct step *step, const char *obstacle)
{
    free(step->obstacle);
    step->obstacle = xstrdup(obstacle);
    step->conflict = CONFLICT_BLOCKED;
    step->result = step->present;
    if (step->renamed_from) {
        step->renamed_from->conflict = CONFLICT_DELETED;
        step->renamed_from->result = step->renamed_from->present;
    }
}

/* The order is that of `git merge-file`. */
enum {
    PRESENT,
    COMMON,
    INCOMING,
    SIDES
};

static bool same_bytes(const struct file_version *a, const struct file_version *b)
{
    return object_id_equal(&a->id, &b->id);
}

static int is_binary(const struct review *review, const struct file_version *version,
                     struct error *err)
{
    auto_close int fd = blob_open(review, &version->id, err);
    if (fd < 0)
        return fd;
    char start[BINARY_PROBE_BYTES];
    ssize_t len = fd_read_full(fd, start, sizeof(start));
    if (len < 0)
        return error_code(err, (int)len, "read a file's copy");
    return memchr(start, 0, (size_t)len) != NULL;
}

/* These return the conflict, or -errno. */

static int merge_lines(const struct review *review, const struct merge *merge,
                       const struct file_version sides[SIDES], struct object_id *ret_id,
                       struct error *err)
{
    auto_strv struct strv argv = { 0 };
    strv_split(&argv, "git merge-file --stdout", " ");
    const char *labels[SIDES] = { merge->destination_name, "base", merge->source_name };
    for (int side = 0; side < SIDES; side++)
        strv_add_owned(&argv, xasprintf("-L%s", labels[side]));
    for (int side = 0; side < SIDES; side++) {
        int r = is_binary(review, &sides[side], err);
        if (r != 0)
            return r < 0 ? r : CONFLICT_CONTENT;
        auto_free char *path = blob_path(review, &sides[side].id);
        strv_add_owned(&argv, path_join(CONFINED_REVIEW, path));
    }
    auto_close int fd = blob_open_draft(review, err);
    if (fd < 0)
        return fd;
    struct confined git = { .argv = strv_array(&argv), .output_fd = fd };
    int conflicts = confined_run(review, &git, err);
    if (conflicts < 0 || conflicts > MERGE_FILE_MAX_CONFLICTS)
        return conflicts < 0 ? conflicts : -EIO;
    int r = blob_finish_draft(review, fd, ret_id, err);
    return r < 0 ? r : conflicts ? CONFLICT_LINES : CONFLICT_NONE;
}

/* Leaves *ret_result alone if there is none. */
static int merge_versions(const struct review *review, const struct merge *merge,
                          struct file_version sides[SIDES], struct file_version *ret_result,
                          struct error *err)
{
    const struct file_version *present = &sides[PRESENT];
    const struct file_version *incoming = &sides[INCOMING];
    struct file_version *common = &sides[COMMON];
    if (file_version_equal(present, common) || file_version_equal(present, incoming)) {
        *ret_result = *incoming;
        return CONFLICT_NONE;
    }
    if (!present->mode || !incoming->mode)
        return CONFLICT_DELETED;
    if (!mode_is_regular(present->mode) || !mode_is_regular(incoming->mode))
        return CONFLICT_CONTENT;
    int r = CONFLICT_NONE;
    if (!mode_is_regular(common->mode)) {
        common->mode = MODE_FILE;
        if ((r = blob_add_data(review, "", 0, &common->id, err)) < 0)
            return r;
    }
    struct file_version result = {
        .mode = present->mode == common->mode ? incoming->mode : present->mode,
        .id = same_bytes(present, common) ? incoming->id : present->id,
    };
    if (!same_bytes(present, common) && !same_bytes(incoming, common) &&
        !same_bytes(present, incoming))
        r = merge_lines(review, merge, sides, &result.id, err);
    if (r == CONFLICT_NONE || r == CONFLICT_LINES)
        *ret_result = result;
    return r;
}

/* Carries the destination's edits to a file along to the name that the source gave it. */
static int follow_renames(const struct review *review, struct merge *merge, struct error *err)
{
    auto_patch_summary struct patch_summary summary = { 0 };
    int r = patch_summarize(review, merge->incoming, &summary, err);
    for (size_t i = 0; r >= 0 && i < summary.count; i++) {
        const struct patch_entry *entry = &summary.entries[i];
        struct step *from = entry->source ? merge_find(merge, entry->source->path) : NULL;
        struct step *to = merge_find(merge, entry->change->path);
        if (!from || !to || from->conflict != CONFLICT_DELETED || to->present.mode)
            continue;
        struct file_version sides[SIDES] = { from->present, from->incoming->before,
                                             to->incoming->after };
        r = merge_versions(review, merge, sides, &to->result, err);
        if (r != CONFLICT_NONE && r != CONFLICT_LINES)
            continue;
        to->conflict = (enum conflict)r;
        to->renamed_from = from;
        from->conflict = CONFLICT_NONE;
        from->result = (struct file_version){ 0 };
    }
    return MIN_OF(r, 0);
}

int merge_resolve(const struct review *review, struct merge *merge, struct error *err)
{
    bool may_be_renamed = false;
    for (size_t i = 0; i < merge->count; i++) {
        struct step *step = &merge->steps[i];
        const struct change *change = step->incoming;
        struct file_version sides[SIDES] = { step->present, change->before, change->after };
        step->result = step->present;
        int r = merge_versions(review, merge, sides, &step->result, err);
        if (r < 0)
            return error_wrap(err, r, "merge '%s'", change->path);
        step->conflict = (enum conflict)r;
        may_be_renamed |= r == CONFLICT_DELETED && !change->after.mode;
    }
    return may_be_renamed ? follow_renames(review, merge, err) : 0;
}

static char *explain_conflict(const struct merge *merge, const struct step *step)
{
    const char *here = merge->destination_name;
    const char *there = merge->source_name;
    switch (step->conflict) {
    case CONFLICT_LINES:
        return xstrdup("both sides changed the same lines");
    case CONFLICT_DELETED:
        return xasprintf("deleted in the %s and changed in the %s",
                         step->present.mode ? there : here, step->present.mode ? here : there);
    case CONFLICT_BLOCKED:
        return xasprintf("'%s' in the %s is in the way", step->obstacle, here);
    default:
        return xstrdup("both sides changed it, and it isn't text");
    }
}

size_t merge_describe(const struct merge *merge, json_t *report)
{
    static const char *const kinds[] = { [CONFLICT_LINES] = "lines",
                                         [CONFLICT_CONTENT] = "content",
                                         [CONFLICT_DELETED] = "deleted",
                                         [CONFLICT_BLOCKED] = "blocked" };
    json_t *changes = json_array();
    json_t *conflicts = json_array();
    for (size_t i = 0; i < merge->count; i++) {
        const struct step *step = &merge->steps[i];
        if (step_writes(step)) {
            const struct change effect = { NULL, step->present, step->result };
            json_t *change = json_pack("{s:s}", "kind", change_kind(&effect));
            json_set_text(change, "path", step->incoming->path);
            json_array_append_new(changes, change);
        }
        if (step->conflict) {
            auto_free char *reason = explain_conflict(merge, step);
            json_t *conflict =
                json_pack("{s:s, s:o}", "kind", kinds[step->conflict], "reason", json_text(reason));
            json_set_text(conflict, "path", step->incoming->path);
            json_array_append_new(conflicts, conflict);
        }
    }
    json_object_set_new(report, "changes", changes);
    json_object_set_new(report, "conflicts", conflicts);
    return json_array_size(conflicts);
}
