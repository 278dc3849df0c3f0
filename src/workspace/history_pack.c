#include <fcntl.h>
#include <string.h>

#include "base/error.h"
#include "base/io.h"
#include "base/path.h"
#include "workspace/cache.h"
#include "workspace/git.h"
#include "workspace/history.h"
#include "workspace/ignore.h"
#include "workspace/index.h"
#include "workspace/pin.h"
#include "workspace/repository.h"

#define ALTERNATES "info/alternates"

/* Every tree stays, since the commit's id depends on them: hidden names show, but no content. */
static int list_objects(const struct pin_request *request, const struct manifest *base,
                        struct buf *ids, struct error *err)
{
    const struct repository *repository = request->repository;
    auto_index struct index tree = { .hash = repository->hash };
    int r = index_read_tree(repository->checkout, repository->commit, true, &tree, err);
    buf_printf(ids, "%s\n%s\n", repository->commit, repository->tree);
    const char *hidden_folder = NULL;
    for (size_t i = 0; r == 0 && i < tree.count; i++) {
        const struct index_entry *entry = &tree.entries[i];
        const char *path = index_path(&tree, entry);
        bool is_folder = entry->version.mode == MODE_FOLDER;
        bool is_hidden = hidden_folder && path_beneath(path, hidden_folder);
        if (!is_hidden && (is_hidden = path_is_hidden(request->hide, path, is_folder)))
            hidden_folder = path;
        bool may_be_missing = repository->is_partial && !manifest_find(base, path);
        if (is_folder || (entry->version.mode != MODE_SUBMODULE && !is_hidden && !may_be_missing))
            buf_printf(ids, "%s\n", object_id_to_hex(tree.hash, &entry->version.id).text);
    }
    return r;
}

/* Makes the packs readable by the workload, and marks them as allowed to lack what they name. */
static int publish_packs(int files_fd, const char *output, bool lacks_objects)
{
    static const char *const suffixes[] = { "pack", "idx", "rev", "promisor" };
    auto_strv struct strv names = { 0 };
    strv_split(&names, output, "\n");
    for (size_t i = 0; i < names.count; i++) {
        for (size_t j = 0; j < ARRAY_LEN(suffixes); j++) {
            auto_free char *path = xasprintf("pack/pack-%s.%s", names.items[i], suffixes[j]);
            bool is_marker = lacks_objects && strcmp(suffixes[j], "promisor") == 0;
            int r = is_marker ? file_write_at(files_fd, path, 0444, "", 0) : 0;
            if (r < 0 || (fchmodat(files_fd, path, 0444, 0) < 0 && errno != ENOENT))
                return r < 0 ? r : -errno;
        }
    }
    return fchmodat(files_fd, "pack", 0755, 0) < 0 || unlinkat(files_fd, ALTERNATES, 0) < 0 ||
                   unlinkat(files_fd, "info", AT_REMOVEDIR) < 0
               ? -errno
               : 0;
}

/* Git drafts a pack in its object folder, so ours stands in for that and borrows the host's. */
static int write_pack(const struct pin_request *request, const char *part, const struct buf *ids,
                      struct error *err)
{
    const struct repository *repository = request->repository;
    auto_close int fd = cache_add_files(request->cache, part, err);
    if (fd < 0)
        return fd;
    auto_free char *files = cache_path(request->cache, part, PART_FILES);
    auto_free char *borrowed = xasprintf("%s/objects\n", repository->folders.common);
    int r = mkdir_parents(fd, "info", 0700);
    if (r < 0 || (r = mkdir_parents(fd, "pack", 0700)) < 0 ||
        (r = file_write_at(fd, ALTERNATES, 0600, borrowed, strlen(borrowed))) < 0)
        return error_code(err, r, "write in '%s'", files);
    auto_free char *variable = xasprintf("GIT_OBJECT_DIRECTORY=%s", files);
    auto_free char *prefix = path_join(files, "pack/pack");
    auto_buf struct buf output = { 0 };
    struct git_call call = {
        repository->checkout,
        GIT_ARGS("pack-objects", "--quiet", "--window=0", "--compression=0", prefix),
        GIT_ARGS(variable),
        ids,
        &output,
    };
    if ((r = git_run(&call, err)) < 0)
        return r;
    r = publish_packs(fd, buf_str(&output), request->hide->count || repository->is_partial);
    return r < 0 ? error_code(err, r, "write in '%s'", files) : 0;
}

int history_pack_head(const struct pin_request *request, const struct manifest *base,
                      struct strv *parts, struct error *err)
{
    const char *commit = request->repository->commit;
    if (!commit)
        return 0;
    auto_free char *slot = cache_slot_name("head", request->hide);
    auto_strv struct strv before = { 0 };
    auto_json json_t *notes = cache_recall(request->cache, slot, &before);
    if (strcmp(json_get_str(notes, "source"), commit) == 0) {
        strv_extend(parts, &before);
        return 0;
    }
    auto_buf struct buf ids = { 0 };
    auto_free char *part = NULL;
    int r = list_objects(request, base, &ids, err);
    if (r < 0 || (r = cache_add_part(request->cache, "objects", &part, err)) < 0 ||
        (r = write_pack(request, part, &ids, err)) < 0)
        return r;
    strv_add(parts, part);
    return cache_remember(request->cache, slot, json_pack("{s:s}", "source", commit), parts, err);
}
