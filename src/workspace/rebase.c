/* `sync`: a newer base to compare with, while the layers beneath the sandbox stay as they are. */
#include "base/error.h"
#include "policy/policy.h"
#include "store/store.h"
#include "workspace/cache.h"
#include "workspace/compare.h"
#include "workspace/pin.h"
#include "workspace/record.h"
#include "workspace/repository.h"
#include "workspace/status.h"

static int pin_next(const struct workspace *workspace, const struct strv *hide, struct cache *cache,
                    struct base **ret_next, struct error *err)
{
    auto_repository struct repository repository = { 0 };
    int r = repository_read(cache, workspace->checkout, &repository, err);
    if (r < 0)
        return r;
    if (repository.hash != workspace->hash) {
        r = error_set(err, EINVAL, "'%s' now uses another hash for git's objects",
                      workspace->checkout);
        error_hint(err, "start a new sandbox");
        return r;
    }
    auto_pin struct pin pin = { 0 };
    auto_status struct status status = { 0 };
    r = pin_checkout(&(struct pin_request){ workspace->box->store, cache, &repository, hide }, &pin,
                     err);
    if (r == 0 && repository.folders.own)
        r = status_read(&repository, &pin.manifest, STATUS_WITH_STAGED, &status, err);
    if (r < 0 || (r = cache_hold(cache, workspace->box, &pin.layers, err)) < 0 ||
        (r = base_open_layers(workspace, &pin.layers, ret_next, err)) < 0)
        return r;
    (*ret_next)->origin = workspace_base_of(&repository, &pin.manifest, status.dirty);
    return 0;
}

int rebase_prepare(const struct workspace *workspace, const struct policy *policy,
                   struct base **ret_next, struct changes *ret_incoming, struct error *err)
{
    if (!workspace->checkout) {
        int r = error_set(err, EINVAL, "this sandbox was made from a URL, so it has no checkout");
        error_hint(err, "start a new sandbox to get the remote's later commits");
        return r;
    }
    auto_base struct base *current = NULL;
    auto_cache struct cache cache = CACHE_EMPTY;
    int r = base_open(workspace, &current, err);
    if (r < 0 || (r = cache_open(workspace->box->store, workspace->parts.cache, &cache, err)) < 0)
        return r;
    /* What was hidden at creation stays hidden. */
    auto_strv struct strv hide = { 0 };
    manifest_hide(&current->manifest, &hide);
    for (size_t i = 0; i < policy->hide.count; i++)
        if (!strv_contains(&hide, policy->hide.items[i]))
            strv_add(&hide, policy->hide.items[i]);
    r = pin_next(workspace, &hide, &cache, ret_next, err);
    cache_sweep(&cache, false, &(struct error){ 0 });
    if (r == 0)
        compare_manifests(&current->manifest, &(*ret_next)->manifest, ret_incoming);
    return r;
}

int rebase_commit(const struct workspace *workspace, const struct base *next, struct error *err)
{
    auto_workspace struct workspace stored = { 0 };
    int r = workspace_open(workspace->box, &stored, err);
    if (r < 0)
        return r;
    strv_done(&stored.parts.current);
    strv_extend(&stored.parts.current, &next->layers);
    struct workspace rebased = stored;
    rebased.base = next->origin;
    if ((r = record_save(&rebased, true, err)) < 0)
        return r;
    /* The sync has happened; a part held for too long costs only space. */
    auto_strv struct strv needed = { 0 };
    record_list_parts(&stored, &needed);
    cache_let_go(stored.box, &needed, &(struct error){ 0 });
    return 0;
}
