#include "workspace/share.h"

#include <fcntl.h>
#include <string.h>

#include "base/digest.h"
#include "base/error.h"
#include "base/glob.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "store/store.h"
#include "workspace/cache.h"
#include "workspace/content.h"
#include "workspace/ignore.h"
#include "workspace/mirror.h"
#include "workspace/pin.h"
#include "workspace/repository.h"

struct search {
    int checkout_fd;
    const struct strv *patterns, *hide;
    struct strv *shared;
};

static void choose(const struct search *search, const char *path)
{
    bool reaches_beneath = false;
    for (size_t i = 0; i < search->patterns->count; i++) {
        const char *pattern = search->patterns->items[i];
        if (glob_covers(pattern, path)) {
            strv_add(search->shared, path);
            return;
        }
        /* A pattern for any depth would have every start search all build output. */
        reaches_beneath |= !text_starts_with(pattern, "**/") && glob_reaches_beneath(pattern, path);
    }
    auto_strv struct strv names = { 0 };
    if (!reaches_beneath || dir_list_at(search->checkout_fd, path, &names) < 0)
        return;
    strv_sort(&names);
    for (size_t i = 0; i < names.count; i++) {
        auto_free char *child = path_join(path, names.items[i]);
        if (!path_is_hidden(search->hide, child, true))
            choose(search, child);
    }
}

/* The layer is topmost, so its folders' modes are the ones seen inside. */
static int make_parents(int checkout_fd, int layer_fd, const char *path)
{
    auto_free char *parent = path_parent(path);
    struct stat st;
    int r = *parent ? make_parents(checkout_fd, layer_fd, parent) : 0;
    if (r < 0 || !*parent)
        return r;
    mode_t mode = fstatat(checkout_fd, parent, &st, 0) == 0 ? st.st_mode : S_IFDIR | 0755;
    return mkdirat(layer_fd, parent, content_stored_mode(mode) & 0777) < 0 && errno != EEXIST
               ? -errno
               : 0;
}

static int build_layer(struct cache *cache, const struct search *search, char **ret_part,
                       struct error *err)
{
    auto_free char *part = NULL;
    int r = cache_add_part(cache, "shared", &part, err);
    auto_close int layer_fd = r < 0 ? r : cache_add_files(cache, part, err);
    if (layer_fd < 0)
        return layer_fd;
    auto_buf struct buf stamps = { 0 };
    struct mirror mirror = {
        .links = true, .hide = search->hide, .stamps = &stamps, .started_ns = stamp_now()
    };
    mode_t mask = umask(0);
    for (size_t i = 0; r == 0 && i < search->shared->count; i++) {
        const char *path = search->shared->items[i];
        r = make_parents(search->checkout_fd, layer_fd, path);
        r = r < 0 ? error_code(err, r, "store the folders above '%s'", path)
                  : mirror_tree(&mirror, search->checkout_fd, layer_fd, path, err);
    }
    umask(mask);
    if (r == 0 && (r = cache_write(cache, part, PART_STAMPS, &stamps, err)) == 0)
        *ret_part = take_ptr(&part);
    return r;
}

static int refuse_state_folder(const struct pin_request *request, const struct strv *shared,
                               struct error *err)
{
    const char *state = path_beneath(request->store->path, request->repository->checkout);
    for (size_t i = 0; state && i < shared->count; i++) {
        if (!path_beneath(state, shared->items[i]) && !path_beneath(shared->items[i], state))
            continue;
        int r =
            error_set(err, EINVAL, "sharing '%s' would show the state folder", shared->items[i]);
        error_hint(err, "narrow 'share' in the policy, or set REDIL_HOME outside the checkout");
        return r;
    }
    return 0;
}

int share_prepare(const struct pin_request *request, const struct pin *pin,
                  const struct strv *patterns, struct strv *shared, char **ret_part,
                  struct error *err)
{
    const char *checkout = request->repository->checkout;
    auto_close int checkout_fd = open(checkout, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (checkout_fd < 0)
        return error_errno(err, "open '%s'", checkout);
    struct search search = { checkout_fd, patterns, request->hide, shared };
    for (size_t i = 0; i < pin->left_out.count; i++)
        choose(&search, pin->left_out.items[i]);
    int r = refuse_state_folder(request, shared, err);
    if (r < 0 || !shared->count)
        return r;
    strv_sort(shared);
    auto_free char *source = cache_slot_name("of", shared);
    auto_free char *slot = cache_slot_name("shared", request->hide);
    auto_strv struct strv parts = { 0 };
    auto_json json_t *notes = cache_recall(request->cache, slot, &parts);
    auto_free char *stamps = notes ? cache_path(request->cache, parts.items[0], PART_STAMPS) : NULL;
    if (notes && !strcmp(json_get_str(notes, "source"), source) &&
        stamps_hold(stamps, checkout_fd)) {
        *ret_part = xstrdup(parts.items[0]);
        return 0;
    }
    if ((r = build_layer(request->cache, &search, ret_part, err)) < 0)
        return r;
    return cache_remember(request->cache, slot, json_pack("{s:s}", "source", source),
                          &(struct strv){ ret_part, 1 }, err);
}
