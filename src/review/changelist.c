#include "review/changelist.h"

#include <limits.h>
#include <string.h>

#include "base/error.h"
#include "base/path.h"
#include "review/blobs.h"

void changelist_add(struct changes *list, const char *path, const struct file_version *before,
                    const struct file_version *after)
{
    struct change change = { xstrdup(path), *before, *after };
    *ARRAY_APPEND(list->items, list->count) = change;
}

static int compare_changes(const void *a, const void *b)
{
    return strcmp(((const struct change *)a)->path, ((const struct change *)b)->path);
}

void changelist_sort(struct changes *list)
{
    if (list->count)
        qsort(list->items, list->count, sizeof(*list->items), compare_changes);
}

struct change *changelist_find(const struct changes *list, const char *path)
{
    const struct change key = { .path = (char *)path };
    return list->count ? bsearch(&key, list->items, list->count, sizeof(key), compare_changes)
                       : NULL;
}

void changelist_add_paths(const struct changes *list, struct strv *paths)
{
    for (size_t i = 0; i < list->count; i++)
        strv_add(paths, list->items[i].path);
}

bool mode_is_regular(uint32_t mode)
{
    return mode == MODE_FILE || mode == MODE_EXECUTABLE;
}

/* The checkout may be on a file system that folds case or has Windows' short names. */
static bool names_git_folder(const char *name)
{
    size_t len = strncasecmp(name, ".git", 4) == 0 ? 4 : strncasecmp(name, "git~1", 5) == 0 ? 5 : 0;
    return len && strchr("/\\:", name[len + strspn(name + len, ". ")]);
}

bool path_is_patchable(const char *path)
{
    if (!path_is_plain(path) || strlen(path) >= PATH_MAX)
        return false;
    for (const char *name = path; name; name = strchr(name, '/')) {
        name += *name == '/';
        if (names_git_folder(name))
            return false;
    }
    return true;
}

static json_t *version_to_json(enum object_hash hash, const struct file_version *version)
{
    if (!version->mode)
        return json_null();
    return json_sprintf("%06o %s", version->mode, object_id_to_hex(hash, &version->id).text);
}

static bool version_from_json(enum object_hash hash, const json_t *value,
                              struct file_version *ret_version)
{
    *ret_version = (struct file_version){ 0 };
    if (!json_is_string(value))
        return json_is_null(value);
    char *rest;
    ret_version->mode = (uint32_t)strtoul(json_string_value(value), &rest, 8);
    return (mode_is_regular(ret_version->mode) || ret_version->mode == MODE_LINK) && *rest == ' ' &&
           object_id_from_hex(hash, rest + 1, &ret_version->id);
}

json_t *changelist_to_json(enum object_hash hash, const struct changes *list)
{
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++) {
        const struct change *change = &list->items[i];
        json_array_append_new(array, json_pack("{s:o, s:o, s:o}", "path", json_bytes(change->path),
                                               "before", version_to_json(hash, &change->before),
                                               "after", version_to_json(hash, &change->after)));
    }
    return array;
}

int changelist_from_json(enum object_hash hash, const json_t *array, struct changes *list,
                         struct error *err)
{
    if (!json_is_array(array))
        return error_set(err, EBADMSG, "it has no list of changes");
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *item = json_array_get(array, i);
        auto_free char *path = json_get_bytes(item, "path");
        struct file_version before;
        struct file_version after;
        if (!path || !path_is_patchable(path) ||
            !version_from_json(hash, json_object_get(item, "before"), &before) ||
            !version_from_json(hash, json_object_get(item, "after"), &after))
            return error_set(err, EBADMSG, "change %zu is malformed", i + 1);
        changelist_add(list, path, &before, &after);
    }
    return 0;
}

int changelist_keep(const struct review *review, const struct changes *list, struct flush *flush,
                    struct error *err)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < list->count; i++)
        if ((r = blob_keep(review, &list->items[i].before, flush, err)) == 0)
            r = blob_keep(review, &list->items[i].after, flush, err);
    return r;
}
