/* The finished policy: from its settings, and to and from its stored form. */
#include "policy/policy.h"

#include <string.h>

#include "base/error.h"
#include "policy/settings.h"

void policy_done(struct policy *policy)
{
    free(policy->profile);
    strv_done(&policy->scope);
    strv_done(&policy->hide);
    strv_done(&policy->share);
    strv_done(&policy->tests);
    for (size_t i = 0; i < policy->mount_count; i++) {
        free(policy->mounts[i].from);
        free(policy->mounts[i].to);
    }
    free(policy->mounts);
    strv_done(&policy->caches);
    strv_done(&policy->env);
    *policy = (struct policy){ 0 };
}

static struct strv texts_of(const struct setting *setting)
{
    struct strv list = { 0 };
    for (size_t i = 0; i < setting->count; i++)
        strv_add(&list, setting->entries[i].text);
    return list;
}

void settings_to_policy(const struct settings *settings, struct policy *ret_policy)
{
    const struct setting *of = settings->of;
    struct policy policy = {
        .profile = xstrdup(of[KEY_PROFILE].entries[0].text),
        .has_scope = of[KEY_SCOPE].is_set,
        .scope = texts_of(&of[KEY_SCOPE]),
        .hide = texts_of(&of[KEY_HIDE]),
        .share = texts_of(&of[KEY_SHARE]),
        .full_history = of[KEY_HISTORY].entries[0].number == HISTORY_FULL,
        .copy_mode = of[KEY_MODE].entries[0].number == MODE_COPY,
        .tests = texts_of(&of[KEY_TESTS]),
        .caches = texts_of(&of[KEY_CACHES]),
    };
    for (size_t i = 0; i < of[KEY_REQUIRE].count; i++)
        policy.require |= 1U << of[KEY_REQUIRE].entries[i].number;
    for (size_t i = 0; i < of[KEY_MOUNTS].count; i++) {
        const struct entry *entry = &of[KEY_MOUNTS].entries[i];
        *ARRAY_APPEND(policy.mounts, policy.mount_count) =
            (struct policy_mount){ xstrdup(entry->text), xstrdup(entry->name) };
    }
    for (size_t i = 0; i < of[KEY_ENV].count; i++) {
        const struct entry *entry = &of[KEY_ENV].entries[i];
        strv_add_owned(&policy.env, xasprintf("%s=%s", entry->name, entry->text));
    }
    for (unsigned limit = 0; limit < LIMIT_COUNT; limit++) {
        const struct entry *entry = &of[KEY_LIMITS + limit].entries[0];
        policy.limits.value[limit] = entry->number;
        policy.limits.chosen |= (unsigned)(entry->layer != LAYER_DEFAULT) << limit;
        policy.ceiling[limit] = settings->ceiling[limit];
    }
    *ret_policy = policy;
}

static json_t *bits_to_json(unsigned bits, const char *const *names)
{
    json_t *array = json_array();
    for (unsigned i = 0; names[i]; i++)
        if (bits & 1U << i)
            json_array_append_new(array, json_string(names[i]));
    return array;
}

static json_t *limits_to_json(const uint64_t *values)
{
    json_t *object = json_object();
    for (size_t i = 0; i < LIMIT_COUNT; i++)
        if (values[i])
            json_set_uint(object, limit_names[i], values[i]);
    return object;
}

json_t *policy_to_json(const struct policy *policy)
{
    json_t *workspace = json_pack(
        "{s:o, s:o, s:s, s:s, s:o}", "scope",
        policy->has_scope ? json_bytes_list(&policy->scope) : json_null(), "hide",
        json_bytes_list(&policy->hide), "history", policy->full_history ? "full" : "none", "mode",
        policy->copy_mode ? "copy" : "overlay", "share", json_bytes_list(&policy->share));
    json_t *mounts = json_array();
    for (size_t i = 0; i < policy->mount_count; i++)
        json_array_append_new(mounts,
                              json_pack("{s:o, s:o}", "from", json_bytes(policy->mounts[i].from),
                                        "to", json_bytes(policy->mounts[i].to)));
    json_t *object = json_object();
    json_set_uint(object, "format", POLICY_FORMAT);
    json_object_set_new(object, "profile", json_bytes(policy->profile));
    json_object_set_new(object, "require", bits_to_json(policy->require, control_names));
    json_object_set_new(object, "workspace", workspace);
    json_object_set_new(object, "tests", json_bytes_list(&policy->tests));
    json_object_set_new(object, "mounts", mounts);
    json_object_set_new(object, "caches", json_bytes_list(&policy->caches));
    json_object_set_new(object, "env", json_bytes_list(&policy->env));
    json_object_set_new(object, "limits", limits_to_json(policy->limits.value));
    json_object_set_new(object, "chosen", bits_to_json(policy->limits.chosen, limit_names));
    json_object_set_new(object, "ceiling", limits_to_json(policy->ceiling));
    return object;
}

static unsigned bits_from_json(const json_t *object, const char *key, const char *const *names)
{
    auto_strv struct strv list = { 0 };
    json_get_bytes_list(object, key, &list);
    unsigned bits = 0;
    for (unsigned i = 0; names[i]; i++)
        bits |= (unsigned)strv_contains(&list, names[i]) << i;
    return bits;
}

/* Returns whether all that must be there is. */
static bool read_stored(const json_t *stored, struct policy *policy)
{
    const json_t *workspace = json_object_get(stored, "workspace");
    const json_t *mounts = json_object_get(stored, "mounts");
    policy->profile = json_get_bytes(stored, "profile");
    policy->require = bits_from_json(stored, "require", control_names);
    policy->has_scope = !json_equal(json_object_get(workspace, "scope"), json_null());
    json_get_bytes_list(workspace, "scope", &policy->scope);
    json_get_bytes_list(workspace, "hide", &policy->hide);
    json_get_bytes_list(workspace, "share", &policy->share);
    policy->full_history = strcmp(json_get_str(workspace, "history"), "full") == 0;
    policy->copy_mode = strcmp(json_get_str(workspace, "mode"), "copy") == 0;
    json_get_bytes_list(stored, "tests", &policy->tests);
    json_get_bytes_list(stored, "caches", &policy->caches);
    json_get_bytes_list(stored, "env", &policy->env);
    policy->limits.chosen = bits_from_json(stored, "chosen", limit_names);
    bool complete = policy->profile != NULL;
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        struct policy_mount *mount = ARRAY_APPEND(policy->mounts, policy->mount_count);
        mount->from = json_get_bytes(json_array_get(mounts, i), "from");
        mount->to = json_get_bytes(json_array_get(mounts, i), "to");
        complete &= mount->from && mount->from[0] == '/' && mount->to && mount->to[0] == '/';
    }
    for (size_t i = 0; i < LIMIT_COUNT; i++) {
        policy->limits.value[i] = json_get_uint(json_object_get(stored, "limits"), limit_names[i]);
        policy->ceiling[i] = json_get_uint(json_object_get(stored, "ceiling"), limit_names[i]);
        complete &= policy->limits.value[i] != 0;
    }
    return complete;
}

int policy_from_json(const json_t *stored, struct policy *ret_policy, struct error *err)
{
    if (json_get_uint(stored, "format") > POLICY_FORMAT) {
        int r = error_set(err, EPROTONOSUPPORT, "the stored policy was written by a newer redil");
        error_hint(err, "upgrade redil to open it");
        return r;
    }
    auto_policy struct policy policy = { 0 };
    /* Writing it again shows any member that was missing, mistyped or not understood. */
    auto_json json_t *again = read_stored(stored, &policy) ? policy_to_json(&policy) : NULL;
    if (!json_equal(stored, again)) {
        int r = error_set(err, EBADMSG, "the stored policy is damaged");
        error_hint(err, "create a new sandbox");
        return r;
    }
    *ret_policy = policy;
    policy = (struct policy){ 0 };
    return 0;
}

int policy_load_stored(int dir_fd, const char *name, struct policy *ret_policy, struct error *err)
{
    auto_json json_t *stored = NULL;
    int r = json_load_stored(dir_fd, name, POLICY_FORMAT, &stored, err);
    return r < 0 ? r : policy_from_json(stored, ret_policy, err);
}
