#include "review/hold.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>

#include "base/error.h"
#include "base/glob.h"
#include "base/path.h"
#include "review/blobs.h"
#include "review/changelist.h"
#include "review/typed.h"
#include "review/widening.h"

struct verdict {
    const char *kind; /* NULL: not held */
    const char *reason;
};

int holds_begin(const struct review *review, int checkout_fd, bool suspect, struct holds *holds,
                struct error *err)
{
    *holds = (struct holds){ .review = review,
                             .checkout_fd = checkout_fd,
                             .suspect = suspect,
                             .held = json_array(),
                             .seen = json_object() };
    int r = review_load_policy(review, &holds->policy, err);
    return r < 0 ? r : sensitive_load(review, &holds->sensitive, err);
}

void holds_done(struct holds *holds)
{
    policy_done(&holds->policy);
    sensitive_done(&holds->sensitive);
    strv_done(&holds->accepted);
    json_release(&holds->held);
    json_release(&holds->seen);
}

static bool any_covers(const struct strv *patterns, const char *path)
{
    for (size_t i = 0; i < patterns->count; i++)
        if (glob_covers(patterns->items[i], path))
            return true;
    return false;
}

bool holds_hides(const struct holds *holds, const char *path)
{
    return any_covers(&holds->policy.hide, path);
}

/* In a commit, a file takes the place of a whole folder, hidden files and all. */
static bool buries_hidden(const struct holds *holds, const char *path)
{
    for (size_t i = 0; holds->for_branch && i < holds->policy.hide.count; i++) {
        if (!glob_reaches_beneath(holds->policy.hide.items[i], path))
            continue;
        auto_close int fd = open_beneath(holds->checkout_fd, path, O_PATH | O_DIRECTORY, 0);
        return fd >= 0;
    }
    return false;
}

static struct verdict judge_link(const struct holds *holds, const char *path, const char *target)
{
    static const struct verdict leaves = { "link", "a link that leaves the tree" };
    if (path_link_escapes(path, target))
        return leaves;
    auto_free char *folder = path_parent(path);
    auto_free char *joined = path_join(folder, target);
    auto_free char *destination = path_normalize(joined);
    if (strcmp(destination, ".") != 0 && !path_is_patchable(destination))
        return (struct verdict){ "link", "a link into git's own folder" };
    if (holds_hides(holds, destination))
        return (struct verdict){ "link", "a link to a hidden path" };
    /* It may also leave by way of a link that the checkout has already. */
    auto_close int fd = open_resolved(holds->checkout_fd, destination, O_PATH, 0, RESOLVE_BENEATH);
    return fd == -EXDEV ? leaves : (struct verdict){ 0 };
}

/* A folder accepts what is merely out of scope, but never a file that the host would run. */
static bool accepted_by_folder(const struct holds *holds, const char *path)
{
    for (size_t i = 0; i < holds->accepted.count; i++)
        if (*holds->accepted.items[i] && path_beneath(path, holds->accepted.items[i]))
            return true;
    return false;
}

static struct verdict judge(const struct holds *holds, const char *path, const char *link_target)
{
    const char *reason = sensitive_reason(&holds->sensitive, path, link_target != NULL);
    if (reason)
        return (struct verdict){ "sensitive_path", reason };
    if (holds_hides(holds, path))
        return (struct verdict){ "hidden", "the policy hides this path from the sandbox" };
    if (buries_hidden(holds, path))
        return (struct verdict){ "hidden", "it replaces a folder that may have hidden files" };
    struct verdict verdict = { 0 };
    if (link_target && (verdict = judge_link(holds, path, link_target)).kind)
        return verdict;
    if (holds->policy.has_scope && !any_covers(&holds->policy.scope, path) &&
        !accepted_by_folder(holds, path))
        return (struct verdict){ "out_of_scope", "outside the task's scope" };
    if (holds->suspect && !typed_covers(&holds->accepted, path))
        return (struct verdict){ "suspect", "the machine restarted before it reached the disk" };
    return verdict;
}

static void hold(struct holds *holds, const char *path, struct verdict verdict, const char *commit)
{
    json_object_set_new_nocheck(holds->seen, path, json_true());
    json_t *entry = json_object();
    json_set_text(entry, "path", path);
    json_set_text(entry, "kind", verdict.kind);
    json_set_text(entry, "reason", verdict.reason);
    if (commit)
        json_set_text(entry, "commit", commit);
    json_array_append_new(holds->held, entry);
}

int holds_judge(struct holds *holds, const char *path, const struct file_version *version,
                const char *commit, struct error *err)
{
    if (strv_contains(&holds->accepted, path) || json_object_get(holds->seen, path))
        return 0;
    auto_free char *target = NULL;
    auto_free char *widening = NULL;
    int r = 0;
    if (version->mode == MODE_LINK)
        r = blob_read_target(holds->review, &version->id, &target, err);
    if (r < 0 ||
        (r = widening_find(holds->review, holds->checkout_fd, path, version, &widening, err)) < 0)
        return error_wrap(err, r, "check '%s'", path);
    struct verdict verdict =
        widening ? (struct verdict){ "sensitive_path", widening } : judge(holds, path, target);
    if (verdict.kind)
        hold(holds, path, verdict, commit);
    return 0;
}
