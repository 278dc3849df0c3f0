/* Changes on their way into a sandbox. They go as an archive, which is unpacked inside. */
#include <fcntl.h>
#include <string.h>

#include "base/error.h"
#include "base/path.h"
#include "client/dialog.h"
#include "policy/policy.h"
#include "review/blobs.h"
#include "review/capture.h"
#include "review/changelist.h"
#include "review/journal.h"
#include "review/ledger.h"
#include "review/merge.h"
#include "review/operations.h"
#include "review/record.h"
#include "review/worktree.h"
#include "wire/archive.h"

static int archive_failed(int r, struct error *err)
{
    return r < 0 ? error_code(err, r, "write the files for the sandbox") : 0;
}

static int pack_expectation(const struct review *review, const struct change *change,
                            struct error *err)
{
    auto_close int fd = change->before.mode ? blob_open(review, &change->before.id, err) : -EBADF;
    if (change->before.mode && fd < 0)
        return fd;
    return archive_failed(archive_add_expectation(STDOUT_FILENO, change->path, fd), err);
}

static int pack_content(const struct review *review, const struct change *change, struct error *err)
{
    if (change->after.mode == MODE_LINK) {
        auto_free char *target = NULL;
        int r = blob_read_target(review, &change->after.id, &target, err);
        return r < 0 ? r
                     : archive_failed(archive_add_link(STDOUT_FILENO, change->path, target), err);
    }
    auto_close int fd = blob_open(review, &change->after.id, err);
    if (fd < 0)
        return fd;
    return archive_failed(archive_add_file(STDOUT_FILENO, change->path, change->after.mode, fd),
                          err);
}

/* Removals come first, to make room where a file and a folder swap. */
static int pack_changes(const struct review *review, const struct changes *changes, bool expecting,
                        struct error *err)
{
    int r = 0;
    for (size_t i = 0; expecting && r == 0 && i < changes->count; i++)
        r = pack_expectation(review, &changes->items[i], err);
    for (size_t i = 0; r == 0 && i < changes->count; i++)
        if (!changes->items[i].after.mode)
            r = archive_failed(archive_add_removal(STDOUT_FILENO, changes->items[i].path), err);
    for (size_t i = 0; r == 0 && i < changes->count; i++)
        if (changes->items[i].after.mode)
            r = pack_content(review, &changes->items[i], err);
    return r < 0 ? r : archive_failed(archive_finish(STDOUT_FILENO), err);
}

int operation_pack(struct review *review, const json_t *request, json_t *report, struct error *err)
{
    (void)request;
    auto_capture struct capture capture = { 0 };
    int r = review_begin(review, err);
    if (r < 0 || (r = capture_take(review, &capture, err)) < 0 ||
        (r = capture_require_steady(review, &capture, err)) < 0)
        return r;
    json_set_uint(report, "count", capture.changes.count);
    return pack_changes(review, &capture.changes, false, err);
}

struct sync {
    struct review *review;
    int checkout_fd;
    struct capture capture;
    struct ledger ledger;
    struct base *base, *next;
    struct changes incoming; /* from what the two sides last had in common, to the checkout */
};

static void sync_done(struct sync *sync)
{
    changes_done(&sync->incoming);
    base_free(sync->base);
    base_free(sync->next);
    ledger_done(&sync->ledger);
    capture_done(&sync->capture);
    fd_close(&sync->checkout_fd);
}

/* A file that was applied and that the checkout ignores is in no base, yet nobody deleted it. */
static bool is_only_ignored(const struct sync *sync, const struct change *change)
{
    struct file_version present;
    return !change->after.mode && changelist_find(&sync->ledger.applied, change->path) &&
           worktree_read_version(sync->review->hash, sync->checkout_fd, change->path, &present) ==
               0 &&
           present.mode;
}

static int gather_incoming(struct sync *sync, struct error *err)
{
    const struct review *review = sync->review;
    auto_policy struct policy policy = { 0 };
    auto_changes struct changes since_base = { 0 };
    int r = policy_load_stored(review->box.fd, BOX_POLICY, &policy, err);
    if (r < 0 || (r = base_open(&review->workspace, &sync->base, err)) < 0 ||
        (r = rebase_prepare(&review->workspace, &policy, &sync->next, &since_base, err)) < 0)
        return r;
    /* What was applied is common ground, whichever way the changes now flow. */
    auto_changes struct changes fresh = { 0 };
    ledger_list_unapplied(&sync->ledger, &since_base, &fresh);
    for (size_t i = 0; i < fresh.count; i++) {
        const struct change *change = &fresh.items[i];
        if (is_only_ignored(sync, change))
            continue;
        struct file_version pinned = base_lookup(sync->base, change->path);
        if ((r = capture_from_base(review, sync->base, change->path, &pinned, err)) < 0 ||
            (r = capture_from_base(review, sync->next, change->path, &change->after, err)) < 0)
            return r;
        changelist_add(&sync->incoming, change->path, &change->before, &change->after);
    }
    return 0;
}

static bool agent_keeps(const struct change *change, const struct merge *merge)
{
    return change && change->after.mode && !merge_removes(merge, change->path);
}

/* Finds the paths where one side has put a file and the other a folder. */
static void block_clashes(const struct changes *agent, struct merge *merge)
{
    for (size_t i = 0; i < merge->count; i++) {
        struct step *step = &merge->steps[i];
        const char *path = step->incoming->path;
        for (const char *end = strchr(path, '/'); end; end = strchr(end + 1, '/')) {
            auto_free char *folder = xstrndup(path, (size_t)(end - path));
            if (step->result.mode && agent_keeps(changelist_find(agent, folder), merge))
                step_block(step, folder);
        }
    }
    for (size_t i = 0; i < agent->count; i++) {
        const char *path = agent->items[i].path;
        for (const char *end = strchr(path, '/'); end; end = strchr(end + 1, '/')) {
            auto_free char *folder = xstrndup(path, (size_t)(end - path));
            struct step *step = merge_find(merge, folder);
            if (step && step->result.mode && agent_keeps(&agent->items[i], merge))
                step_block(step, path);
        }
    }
}

static int plan_merge(const struct sync *sync, struct merge *merge, struct error *err)
{
    for (size_t i = 0; i < merge->count; i++) {
        struct step *step = &merge->steps[i];
        const struct change *edit = changelist_find(&sync->capture.changes, step->incoming->path);
        step->present = edit ? edit->after : base_lookup(sync->base, step->incoming->path);
    }
    int r = merge_resolve(sync->review, merge, err);
    if (r == 0)
        block_clashes(&sync->capture.changes, merge);
    return r;
}

static int deliver(const struct review *review, const struct merge *merge, struct error *err)
{
    auto_changes struct changes writes = { 0 };
    for (size_t i = 0; i < merge->count; i++) {
        const struct step *step = &merge->steps[i];
        if (step_writes(step))
            changelist_add(&writes, step->incoming->path, &step->present, &step->result);
    }
    if (writes.count == 0)
        return 0;
    int r = pack_changes(review, &writes, true, err);
    if (r < 0)
        return r;
    auto_json json_t *nothing = json_object();
    auto_json json_t *answer = NULL;
    dialog_send(review->client, DIALOG_PUT, nothing);
    if (dialog_receive(review->client, &answer) != DIALOG_REPLY)
        return error_set(err, EPIPE, "redil ended in the middle of the sync");
    const json_t *failure = json_object_get(answer, "error");
    if (!failure)
        return 0;
    r = json_to_error(failure, err);
    if (r == -ESTALE)
        error_hint(err, "nothing was synced; either the sandbox is writing that file, or it has an "
                        "ignored file there");
    return error_wrap(err, r, "write to the sandbox");
}

static int adopt_base(struct sync *sync, struct error *err)
{
    struct review *review = sync->review;
    record_ignore_interruptions();
    int r = rebase_commit(&review->workspace, sync->next, err);
    if (r < 0)
        return r;
    workspace_done(&review->workspace);
    if ((r = workspace_open(&review->box, &review->workspace, err)) < 0)
        return r;
    if (sync->ledger.applied.count == 0)
        return 0;
    changes_done(&sync->ledger.applied);
    return ledger_save(review, &sync->ledger, LEDGER_FILE, err);
}

static int refuse_unsyncable(const struct review *review, struct error *err)
{
    if (!review->box.meta.removed && !review->workspace.read_only)
        return 0;
    int r = error_set(err, EROFS, "sandbox %s %s", box_label(&review->box).text,
                      review->box.meta.removed ? "was removed" : "has a read-only workspace");
    error_hint(err, "a new one starts from the checkout as it is now");
    return r;
}

int operation_sync(struct review *review, const json_t *request, json_t *report, struct error *err)
{
    (void)request;
    auto_cleanup(sync_done) struct sync sync = { review, -EBADF };
    int r = review_begin(review, err);
    if (r < 0 || (r = refuse_unsyncable(review, err)) < 0 ||
        (r = sync.checkout_fd = review_lock_checkout(review, err)) < 0 ||
        (r = journal_recover(review, sync.checkout_fd, err)) < 0 ||
        (r = ledger_load(review, &sync.ledger, err)) < 0 || (r = gather_incoming(&sync, err)) < 0 ||
        (r = capture_take(review, &sync.capture, err)) < 0)
        return r;
    auto_merge struct merge merge = merge_begin(&sync.incoming, "sandbox", "checkout");
    if ((r = plan_merge(&sync, &merge, err)) < 0)
        return r;
    bool is_clean = merge_describe(&merge, report) == 0;
    if (is_clean && ((r = deliver(review, &merge, err)) < 0 || (r = adopt_base(&sync, err)) < 0))
        return r;
    json_object_set_new(report, "ok", json_boolean(is_clean));
    json_object_set_new(report, "base", workspace_base_to_json(&review->workspace.base));
    if (is_clean)
        record_event(review, "sync", report, (const char *const[]){ "base", "changes", NULL });
    return 0;
}
