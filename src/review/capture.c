#include "review/capture.h"

#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/units.h"
#include "policy/policy.h"
#include "review/blobs.h"
#include "review/changelist.h"

#define SEALED_FILE "capture.json"

enum {
    SEALED_FORMAT = 1,
    CAPTURE_ATTEMPTS = 4,
    UNQUESTIONED_BYTES = 32 << 20,
};

void capture_done(struct capture *capture)
{
    changes_done(&capture->changes);
    free(capture->restless);
    *capture = (struct capture){ 0 };
}

int capture_from_base(const struct review *review, const struct base *base, const char *path,
                      const struct file_version *version, struct error *err)
{
    if (!version->mode)
        return 0;
    auto_close int fd = base_open_content(base, path, err);
    struct file_version copy = { .mode = version->mode };
    int r = fd < 0 ? fd : blob_add(review, fd, &copy.id, err);
    if (r < 0 || file_version_equal(&copy, version))
        return r;
    r = error_set(err, EBADMSG, "the stored base is damaged: '%s' is not as it was pinned", path);
    error_hint(err, "'redil cp' still copies the agent's files out");
    return r;
}

/* Sparse files and hard links take little of the sandbox's disk, but their copies would. */
struct allowance {
    uint64_t used_bytes, max_bytes;
};

static int charge(const struct review *review, struct allowance *allowance, int fd,
                  const char *path, struct error *err)
{
    struct stat st;
    if (fstat(fd, &st) < 0)
        return error_errno(err, "examine '%s'", path);
    allowance->used_bytes += (uint64_t)st.st_size;
    if (allowance->used_bytes <= MAX_OF(allowance->max_bytes, UNQUESTIONED_BYTES))
        return 0;
    auto_policy struct policy policy = { 0 };
    int r = policy_load_stored(review->box.fd, BOX_POLICY, &policy, err);
    allowance->max_bytes =
        UNQUESTIONED_BYTES + review->box.meta.initial_bytes + 2 * policy.limits.value[LIMIT_DISK];
    if (r < 0 || allowance->used_bytes <= allowance->max_bytes)
        return r;
    r = error_set(err, EFBIG, "with '%s' (%s), they are far larger than its disk limit", path,
                  units_size_about((uint64_t)st.st_size).text);
    error_hint(err, "delete or shrink the sparse or hard-linked files with 'redil exec'");
    return r;
}

/* Returns 1 if the file is no longer what was listed, and then lists what it is now. */
static int capture_from_agent(const struct review *review, const struct base *base,
                              struct change *change, struct allowance *allowance, struct error *err)
{
    if (!change->after.mode)
        return 0;
    struct file_version listed = change->after;
    auto_close int fd = changes_open_content(base, change->path, err);
    if (fd == -ENOENT || fd == -ENOTDIR || fd == -ELOOP || fd == -EISDIR || fd == -EINVAL) {
        change->after = (struct file_version){ 0 };
        return 1;
    }
    int r = fd < 0 ? fd : charge(review, allowance, fd, change->path, err);
    if (r == 0)
        r = blob_add(review, fd, &change->after.id, err);
    return r < 0 ? r : !file_version_equal(&listed, &change->after);
}

static int capture_layers(const struct review *review, struct capture *capture, struct error *err)
{
    auto_changes struct changes listed = { 0 };
    auto_base struct base *base = NULL;
    int r = changes_read(&review->workspace, &listed, err);
    if (r < 0 || (listed.count && (r = base_open(&review->workspace, &base, err)) < 0))
        return r;
    capture->suspect = changes_are_suspect(&review->workspace, &listed);
    capture->changes.hash = listed.hash;
    capture->changes.tree = listed.tree;
    strv_extend(&capture->changes.ignored, &listed.ignored);
    struct allowance allowance = { 0 };
    for (size_t i = 0; i < listed.count; i++) {
        struct change *change = &listed.items[i];
        if (!path_is_patchable(change->path)) {
            strv_add(&capture->changes.ignored, change->path);
            continue;
        }
        if ((r = capture_from_base(review, base, change->path, &change->before, err)) < 0 ||
            (r = capture_from_agent(review, base, change, &allowance, err)) < 0)
            return r;
        if (r > 0 && !capture->restless)
            capture->restless = xstrdup(change->path);
        if (!file_version_equal(&change->before, &change->after))
            changelist_add(&capture->changes, change->path, &change->before, &change->after);
    }
    return 0;
}

static int load_sealed(const struct review *review, struct capture *capture, struct error *err)
{
    auto_json json_t *stored = NULL;
    struct changes *changes = &capture->changes;
    int r = json_load_stored(review->fd, SEALED_FILE, SEALED_FORMAT, &stored, err);
    if (r < 0)
        return error_wrap(err, r, "open '%s'", review->path);
    changes->hash = review->hash;
    capture->suspect = json_get_bool(stored, "suspect");
    json_get_bytes_list(stored, "ignored", &changes->ignored);
    r = object_id_from_hex(review->hash, json_get_str(stored, "tree"), &changes->tree)
            ? changelist_from_json(review->hash, json_object_get(stored, "changes"), changes, err)
            : error_set(err, EBADMSG, "it names no tree");
    changelist_sort(changes);
    return r < 0 ? error_wrap(err, r, "'%s/%s' is damaged", review->path, SEALED_FILE) : 0;
}

int capture_take(const struct review *review, struct capture *capture, struct error *err)
{
    if (review->box.meta.removed)
        return load_sealed(review, capture, err);
    for (int attempt = 1;; attempt++) {
        int r = capture_layers(review, capture, err);
        if (attempt == CAPTURE_ATTEMPTS || (r < 0 ? r != -ESTALE : !capture->restless))
            return r < 0 ? error_wrap(err, r, "read the sandbox's changes") : 0;
        capture_done(capture);
    }
}

int capture_require_steady(const struct review *review, const struct capture *capture,
                           struct error *err)
{
    if (!capture->restless)
        return 0;
    int r = error_set(err, EAGAIN, "the sandbox is still writing '%s'", capture->restless);
    error_hint(err, "try again when it has finished, or after 'redil stop %s'",
               box_label(&review->box).text);
    return r;
}

int capture_seal(const struct review *review, const struct capture *capture, struct error *err)
{
    const struct changes *changes = &capture->changes;
    struct flush flush = { 0 };
    int r = changelist_keep(review, changes, &flush, err);
    if (r < 0 || (r = blobs_finish_keeping(review, &flush, err)) < 0)
        return r;
    auto_json json_t *stored = json_pack(
        "{s:i, s:s, s:b, s:o, s:o}", "format", SEALED_FORMAT, "tree",
        object_id_to_hex(review->hash, &changes->tree).text, "suspect", capture->suspect, "ignored",
        json_bytes_list(&changes->ignored), "changes", changelist_to_json(review->hash, changes));
    return json_save_stored(review->fd, SEALED_FILE, stored, changes->count > 0, err);
}
