#include "workspace/pin.h"

#include <fcntl.h>
#include <string.h>

#include "base/digest.h"
#include "base/error.h"
#include "base/path.h"
#include "store/store.h"
#include "workspace/cache.h"
#include "workspace/export.h"
#include "workspace/layer.h"
#include "workspace/repository.h"
#include "workspace/scan.h"

/* The base that a slot names, which the next is built on. Empty if there is none. */
struct latest {
    char *slot;
    json_t *notes;
    struct strv layers;
    struct manifest manifest, full;
    struct layer_sources sources;
};

static void latest_forget(struct latest *latest)
{
    json_release(&latest->notes);
    strv_done(&latest->layers);
    manifest_done(&latest->manifest);
    manifest_done(&latest->full);
    fd_close(&latest->sources.full_fd);
    fd_close(&latest->sources.delta_fd);
}

static void latest_done(struct latest *latest)
{
    latest_forget(latest);
    free(latest->slot);
}

void pin_done(struct pin *pin)
{
    strv_done(&pin->layers);
    manifest_done(&pin->manifest);
    strv_done(&pin->left_out);
    strv_done(&pin->unreadable);
    strv_done(&pin->lacking);
}

static int open_manifest(const struct cache *cache, const char *part, struct manifest *ret_manifest,
                         struct error *err)
{
    auto_free char *path = cache_path(cache, part, MANIFEST_FILE);
    return manifest_open(path, ret_manifest, err);
}

static int open_layer(const struct cache *cache, const char *part)
{
    auto_free char *path = path_join(part, PART_FILES);
    return open_beneath(cache->fd, path, O_PATH | O_DIRECTORY, 0);
}

static void latest_init(struct latest *latest, const struct pin_request *request, const char *kind)
{
    const struct cache *cache = request->cache;
    *latest = (struct latest){
        .slot = cache_slot_name(kind, request->hide),
        .sources = { -EBADF, -EBADF, -EBADF, &latest->full },
    };
    if (!(latest->notes = cache_recall(cache, latest->slot, &latest->layers)))
        return;
    const char *top = latest->layers.items[0];
    const char *full = latest->layers.items[latest->layers.count - 1];
    struct error ignored;
    if (open_manifest(cache, top, &latest->manifest, &ignored) < 0 ||
        open_manifest(cache, full, &latest->full, &ignored) < 0 ||
        latest->manifest.hash != request->repository->hash ||
        (latest->sources.full_fd = open_layer(cache, full)) < 0 ||
        (latest->sources.delta_fd = open_layer(cache, top)) < 0)
        latest_forget(latest);
}

static struct draft draft_on(const struct pin_request *request, const struct latest *latest)
{
    return (struct draft){ request->repository->hash, request->hide, &latest->manifest,
                           .started_ns = stamp_now() };
}

static int add_layer(const struct pin_request *request, const struct latest *latest,
                     struct draft *draft, bool as_delta, struct pin *pin, struct error *err)
{
    auto_free char *part = NULL;
    int r = cache_add_part(request->cache, as_delta ? "delta" : "full", &part, err);
    auto_close int fd = r < 0 ? r : cache_add_files(request->cache, part, err);
    if (fd < 0)
        return fd;
    r = layer_fill(draft, &latest->sources, as_delta, fd, err);
    if (r == -EPERM && as_delta)
        return add_layer(request, latest, draft, false, pin, err);
    if (r == 0 && latest->sources.checkout_fd < 0)
        r = export_files(draft, fd, err);
    auto_free char *manifest = cache_path(request->cache, part, MANIFEST_FILE);
    if (r < 0 || (r = draft_write(draft, manifest, err)) < 0)
        return r;
    strv_add(&pin->layers, part);
    if (as_delta)
        strv_add(&pin->layers, latest->layers.items[latest->layers.count - 1]);
    return 0;
}

static int store_draft(const struct pin_request *request, const struct latest *latest,
                       struct draft *draft, const char *source, struct pin *pin, struct error *err)
{
    int r = add_layer(request, latest, draft, layer_delta_pays(draft, &latest->full), pin, err);
    if (r < 0 || (r = open_manifest(request->cache, pin->layers.items[0], &pin->manifest, err)) < 0)
        return r;
    strv_extend(&pin->lacking, &draft->lacking);
    /* What is lacking may have been fetched by next time. */
    if (draft->lacking.count)
        source = "";
    return cache_remember(request->cache, latest->slot, json_pack("{s:s}", "source", source),
                          &pin->layers, err);
}

static int reuse(struct latest *latest, struct pin *pin)
{
    strv_extend(&pin->layers, &latest->layers);
    pin->manifest = latest->manifest;
    latest->manifest = (struct manifest){ 0 };
    return 0;
}

static int list_checkout(const struct pin_request *request, struct scan *scan, struct draft *draft,
                         struct error *err)
{
    const char *checkout = request->repository->checkout;
    scan->repository = request->repository;
    scan->state_folder = path_beneath(request->store->path, checkout);
    scan->checkout_fd = open(checkout, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (scan->checkout_fd < 0)
        return error_errno(err, "open '%s'", checkout);
    return scan_list(scan, draft, err);
}

int pin_checkout(const struct pin_request *request, struct pin *pin, struct error *err)
{
    auto_cleanup(latest_done) struct latest latest;
    latest_init(&latest, request, "checkout");
    auto_draft struct draft draft = draft_on(request, &latest);
    auto_scan struct scan scan = { .checkout_fd = -EBADF };
    int r = list_checkout(request, &scan, &draft, err);
    if (r < 0 || (r = scan_compare(&scan, &draft, err)) < 0)
        return r;
    strv_extend(&pin->left_out, &scan.left_out);
    strv_extend(&pin->unreadable, &scan.unreadable);
    latest.sources.checkout_fd = scan.checkout_fd;
    return draft_is_touched(&draft) ? store_draft(request, &latest, &draft, "", pin, err)
                                    : reuse(&latest, pin);
}

int pin_commit(const struct pin_request *request, struct pin *pin, struct error *err)
{
    const struct repository *repository = request->repository;
    auto_cleanup(latest_done) struct latest latest;
    latest_init(&latest, request, "commit");
    auto_buf struct buf inputs = { 0 };
    buf_add_str(&inputs, repository->tree);
    repository_add_excludes(repository, &repository->folders, &inputs);
    struct digest source = digest_of(inputs.data, inputs.len);
    if (strcmp(json_get_str(latest.notes, "source"), source.hex) == 0)
        return reuse(&latest, pin);
    auto_draft struct draft draft = draft_on(request, &latest);
    int r = export_list(repository, &draft, err);
    return r < 0 ? r : store_draft(request, &latest, &draft, source.hex, pin, err);
}

int pin_find_left_out(const struct pin_request *request, struct pin *pin, struct error *err)
{
    auto_cleanup(latest_done) struct latest latest;
    latest_init(&latest, request, "checkout");
    auto_draft struct draft draft = draft_on(request, &latest);
    auto_scan struct scan scan = { .checkout_fd = -EBADF };
    int r = list_checkout(request, &scan, &draft, err);
    for (size_t i = 0; r == 0 && i < scan.left_out.count; i++) {
        const char *path = scan.left_out.items[i];
        auto_free char *parent = path_parent(path);
        if (manifest_folder(&pin->manifest, manifest_find(&pin->manifest, parent)) &&
            !manifest_find(&pin->manifest, path))
            strv_add(&pin->left_out, path);
    }
    return r;
}
