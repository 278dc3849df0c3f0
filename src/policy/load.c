/* Finds the layers and reads them in order. */
#include "base/error.h"
#include "base/path.h"
#include "base/places.h"
#include "policy/files.h"
#include "policy/settings.h"

/* Fixed, so that neither the environment nor a build option can move it. */
#define CEILING_FOLDER "/etc/redil"

static int read_optional(struct settings *settings, enum layer layer, const char *folder,
                         const char *checkout, struct error *err)
{
    auto_free char *path = path_join(folder, "policy.yaml");
    auto_buf struct buf bytes = { 0 };
    int r = files_read_optional(path, &bytes, err);
    if (r <= 0)
        return r;
    return settings_read_text(settings, &(struct origin){ layer, path, folder, checkout }, &bytes,
                              err);
}

/* Returns 1 if this was also the file that --policy names. */
static int read_checkout(struct settings *settings, const struct policy_sources *sources,
                         const char *named, struct error *err)
{
    const char *checkout = sources->checkout;
    auto_free char *path = path_join(checkout, POLICY_CHECKOUT_FILE);
    auto_buf struct buf bytes = { 0 };
    int r = files_read_hostile(path, &bytes, err);
    if (r <= 0)
        return r;
    bool is_named = named && files_are_same(named, path);
    if (!is_named && (r = trust_check(sources->store_fd, checkout, &bytes, err)) < 0)
        return r;
    r = settings_read_text(settings, &(struct origin){ LAYER_CHECKOUT, path, checkout, checkout },
                           &bytes, err);
    return r < 0 ? r : is_named;
}

/* `ret_was_read` tells a file that is invalid from one that can't be read. */
static int read_named(struct settings *settings, const char *path, const char *checkout,
                      bool *ret_was_read, struct error *err)
{
    auto_buf struct buf bytes = { 0 };
    auto_free char *folder = NULL;
    int r = files_read_named(path, &bytes, &folder, err);
    if (ret_was_read)
        *ret_was_read = r == 0 || r == -EFBIG;
    if (r < 0)
        return r;
    return settings_read_text(settings, &(struct origin){ LAYER_FILE, path, folder, checkout },
                              &bytes, err);
}

int settings_load(const struct policy_sources *sources, struct settings *settings,
                  struct error *err)
{
    const char *checkout = sources->checkout;
    const char *named = sources->flags ? sources->flags->file : NULL;
    auto_settings struct settings ceiling = { 0 };
    auto_free char *user_folder = places_xdg("XDG_CONFIG_HOME", ".config");
    /* Whether the ceiling is valid must not depend on where the checkout is. */
    int r = read_optional(&ceiling, LAYER_CEILING, CEILING_FOLDER, NULL, err);
    if (r == 0 && user_folder)
        r = read_optional(settings, LAYER_USER, user_folder, checkout, err);
    if (r == 0 && checkout)
        r = read_checkout(settings, sources, named, err);
    if (r == 0 && named)
        r = read_named(settings, named, checkout, NULL, err);
    if (r >= 0 && sources->flags)
        r = settings_read_flags(settings, sources->flags, err);
    return r < 0 ? r : settings_finish(settings, &ceiling, err);
}

int policy_load(const struct policy_sources *sources, struct policy *ret_policy, struct error *err)
{
    auto_settings struct settings settings = { 0 };
    int r = settings_load(sources, &settings, err);
    if (r < 0)
        return r;
    for (unsigned limit = 0; sources->notices && limit < LIMIT_COUNT; limit++) {
        const struct entry *entry = &settings.of[KEY_LIMITS + limit].entries[0];
        if (entry->note)
            strv_add_owned(sources->notices,
                           xasprintf("this host's policy lowers '%s' to %s (%s)",
                                     limit_names[limit], entry->text, entry->note));
    }
    settings_to_policy(&settings, ret_policy);
    return 0;
}

int policy_check(const char *path, struct error *err)
{
    auto_settings struct settings settings = { 0 };
    bool was_read = false;
    int r = read_named(&settings, path, NULL, &was_read, err);
    return r == 0 ? 1 : was_read && r != -ENOTSUP ? 0 : r;
}
