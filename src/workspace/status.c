#include "workspace/status.h"

#include <string.h>

#include "base/error.h"
#include "base/path.h"
#include "workspace/git.h"
#include "workspace/ignore.h"
#include "workspace/repository.h"

/* Of one repository: the checkout's own, or a submodule. */
struct comparison {
    const struct manifest *manifest;
    const struct strv *hide;
    const char *work_tree;
    const char *prefix; /* its path in the base */
    const struct node *top;
    bool ignores_modes;
    bool is_exported; /* from HEAD, so each file is clean */
    bool dirty;       /* once set, submodules need no look */
    size_t matched;
    /* Neighbours in an index mostly share a folder. */
    struct buf parent;
    const struct folder *folder;
    bool parent_is_known, parent_is_hidden;
};

void status_done(struct status *status)
{
    index_done(&status->index);
    buf_done(&status->tree_cache);
}

static void comparison_done(struct comparison *comparison)
{
    buf_done(&comparison->parent);
}

static const struct node *find_node(struct comparison *comparison, const char *path)
{
    const char *name = path_name(path);
    size_t len = name == path ? 0 : (size_t)(name - path - 1);
    if (!comparison->parent_is_known || len != comparison->parent.len ||
        memcmp(buf_str(&comparison->parent), path, len) != 0) {
        buf_truncate(&comparison->parent, 0);
        buf_add(&comparison->parent, path, len);
        auto_free char *parent = path_join(comparison->prefix, buf_str(&comparison->parent));
        comparison->folder =
            manifest_folder(comparison->manifest, manifest_find(comparison->manifest, parent));
        comparison->parent_is_hidden =
            !comparison->folder && path_is_hidden(comparison->hide, parent, true);
        comparison->parent_is_known = true;
    }
    return manifest_child(comparison->manifest, comparison->folder, name);
}

static bool is_hidden(const struct comparison *comparison, const char *path, bool is_folder)
{
    if (comparison->parent_is_hidden || !comparison->hide->count)
        return comparison->parent_is_hidden;
    auto_free char *whole = path_join(comparison->prefix, path);
    return path_is_hidden(comparison->hide, whole, is_folder);
}

/* A filter (LFS, line endings) makes a clean file differ from its blob. Git's record of the file
 * then vouches for it, unless it is too fresh: but an edit that kept the size converts nothing. */
static bool is_converted(const struct comparison *comparison, const struct index *index,
                         const struct index_entry *entry, const struct node *node)
{
    int64_t mtime_ns = entry->mtime_s * NS_PER_SECOND + entry->mtime_ns;
    if (mtime_ns != node->stamp.mtime_ns || entry->size != (uint32_t)node->stamp.size)
        return false;
    if (mtime_ns < index->mtime_ns)
        return true;
    struct error ignored;
    auto_free char *size = NULL;
    struct object_hex id = object_id_to_hex(index->hash, &entry->version.id);
    return git_ask(comparison->work_tree, GIT_ARGS("cat-file", "-s", id.text), &size, &ignored) ==
               0 &&
           strtoull(size, NULL, 10) != node->stamp.size;
}

static bool file_is_clean(const struct comparison *comparison, const struct index *index,
                          const struct index_entry *entry, const struct node *node)
{
    uint32_t mode = object_mode_of(node->st_mode);
    bool same_kind = mode == entry->version.mode ||
                     (comparison->ignores_modes && S_ISREG(mode) && S_ISREG(entry->version.mode));
    return same_kind && !entry->stage && !entry->intent_to_add &&
           (object_id_equal(&node->id, &entry->version.id) ||
            is_converted(comparison, index, entry, node));
}

static void compare(struct comparison *comparison, struct index *index);

static bool has_tree(const struct index *index, const char *tree, struct buf *tree_cache)
{
    struct object_id id;
    if (!tree)
        return index->count == 0;
    return index_hash_tree(index, tree_cache, &id) &&
           strcmp(object_id_to_hex(index->hash, &id).text, tree) == 0;
}

static bool submodule_is_clean(const struct comparison *outer, const char *path,
                               const struct node *node, const struct object_id *commit)
{
    auto_free char *work_tree = path_join(outer->work_tree, path);
    auto_free char *prefix = path_join(outer->prefix, path);
    auto_git_folders struct git_folders folders = git_folders_of(work_tree);
    auto_index struct index index = { .hash = outer->manifest->hash };
    struct error ignored;
    if (!folders.own || index_read(folders.own, &index, &ignored) < 0)
        return false;
    auto_cleanup(comparison_done) struct comparison inner = {
        outer->manifest, outer->hide, work_tree, prefix, node, outer->ignores_modes
    };
    compare(&inner, &index);
    auto_free char *peeled = xasprintf("%s^{tree}", object_id_to_hex(index.hash, commit).text);
    auto_free char *tree = NULL;
    auto_buf struct buf unused = { 0 };
    return !inner.dirty &&
           git_ask(work_tree, GIT_ARGS("rev-parse", "--verify", peeled), &tree, &ignored) == 0 &&
           has_tree(&index, tree, &unused);
}

static void compare_entry(struct comparison *comparison, const struct index *index,
                          struct index_entry *entry)
{
    const char *path = index_path(index, entry);
    const struct node *node = find_node(comparison, path);
    const struct folder *folder = manifest_folder(comparison->manifest, node);
    bool is_submodule = entry->version.mode == MODE_SUBMODULE;
    bool is_clean = false;
    if (!node) {
        entry->skip_worktree = entry->skip_worktree || is_hidden(comparison, path, is_submodule);
        is_clean = entry->skip_worktree;
    } else if (is_submodule && folder) {
        bool is_checked_out = folder->flags & FOLDER_REPOSITORY;
        comparison->matched += is_checked_out;
        is_clean = !is_checked_out || comparison->dirty ||
                   submodule_is_clean(comparison, path, node, &entry->version.id);
    } else if (!folder) {
        comparison->matched++;
        is_clean = comparison->is_exported || file_is_clean(comparison, index, entry, node);
    }
    comparison->dirty |= !is_clean;
    bool has_stat = is_clean && node && !folder;
    entry->mtime_s = has_stat ? (uint32_t)(node->stamp.mtime_ns / NS_PER_SECOND) : 0;
    entry->mtime_ns = has_stat ? (uint32_t)(node->stamp.mtime_ns % NS_PER_SECOND) : 0;
    entry->size = has_stat ? (uint32_t)node->stamp.size : 0;
}

/* As an index would count them: a nested repository is one. */
static size_t count_entries(const struct manifest *manifest, const struct folder *folder)
{
    size_t count = 0;
    for (uint32_t i = 0; i < folder->count; i++) {
        const struct folder *child = manifest_folder(manifest, &manifest->nodes[folder->first + i]);
        count += child && !(child->flags & FOLDER_REPOSITORY) ? count_entries(manifest, child) : 1;
    }
    return count;
}

static void compare(struct comparison *comparison, struct index *index)
{
    for (size_t i = 0; i < index->count; i++)
        compare_entry(comparison, index, &index->entries[i]);
    const struct folder *top = manifest_folder(comparison->manifest, comparison->top);
    comparison->dirty |= comparison->matched != count_entries(comparison->manifest, top);
}

/* Fills `status` from HEAD. What `staged` knows of a file carries over where they agree. */
static int read_head(const struct repository *repository, struct comparison *comparison,
                     const struct index *staged, struct status *status, struct error *err)
{
    struct index *index = &status->index;
    int r = repository->commit
                ? index_read_tree(repository->checkout, repository->commit, false, index, err)
                : 0;
    index->mtime_ns = INT64_MAX;
    for (size_t i = 0; r == 0 && i < index->count; i++) {
        struct index_entry *entry = &index->entries[i];
        const struct index_entry *known = index_find(staged, index_path(index, entry));
        if (known && !known->stage && file_version_equal(&known->version, &entry->version)) {
            size_t path = entry->path;
            *entry = *known;
            entry->path = path;
        } else if (!known && staged->is_sparse) {
            entry->skip_worktree = !find_node(comparison, index_path(index, entry));
        }
        compare_entry(comparison, index, entry);
    }
    if (r == 0 && !has_tree(index, repository->tree, &status->tree_cache))
        buf_done(&status->tree_cache);
    return r;
}

int status_read(const struct repository *repository, const struct manifest *manifest,
                enum status_source source, struct status *status, struct error *err)
{
    auto_strv struct strv hide = { 0 };
    manifest_hide(manifest, &hide);
    auto_cleanup(comparison_done) struct comparison comparison = {
        manifest, &hide, repository->checkout, "", manifest->nodes, repository->ignores_modes
    };
    *status = (struct status){ .index.hash = repository->hash };
    if (source == STATUS_OF_COMMIT) {
        comparison.is_exported = comparison.dirty = true;
        return read_head(repository, &comparison, &(struct index){ 0 }, status, err);
    }
    int r = index_read(repository->folders.own, &status->index, err);
    if (r < 0)
        return r;
    bool has_staged = !has_tree(&status->index, repository->tree, &status->tree_cache);
    comparison.dirty = has_staged;
    compare(&comparison, &status->index);
    status->dirty = comparison.dirty;
    if (has_staged)
        buf_done(&status->tree_cache);
    if (!has_staged || source == STATUS_WITH_STAGED)
        return 0;
    auto_index struct index staged = status->index;
    status->index = (struct index){ .hash = repository->hash };
    return read_head(repository, &comparison, &staged, status, err);
}
