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
    bool ignores_modes;
    bool is_exported; /* from HEAD, so each file is clean */
    struct status *status;
    bool *is_tracked; /* for each node */
    size_t *doubts;   /* numbers of entries */
    size_t doubt_count;
    /* Neighbours in an index mostly share a folder. */
    struct buf parent;
    const struct folder *folder;
    bool parent_is_known, parent_is_hidden;
};

void status_done(struct status *status)
{
    index_done(&status->index);
    buf_done(&status->tree_cache);
    free(take_ptr(&status->witness));
}

static void comparison_done(struct comparison *comparison)
{
    buf_done(&comparison->parent);
    free(comparison->doubts);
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

/* A filter (LFS, line endings) makes a clean file differ from its blob. Such a file is as git
 * recorded it, and is taken for clean until settle_doubts. */
static bool may_be_converted(struct comparison *comparison, const struct index *index,
                             const struct index_entry *entry, const struct node *node)
{
    int64_t mtime_ns = entry->mtime_s * NS_PER_SECOND + entry->mtime_ns;
    if (mtime_ns != node->stamp.mtime_ns || entry->size != (uint32_t)node->stamp.size)
        return false;
    *ARRAY_APPEND(comparison->doubts, comparison->doubt_count) = (size_t)(entry - index->entries);
    return true;
}

static bool file_is_clean(struct comparison *comparison, const struct index *index,
                          const struct index_entry *entry, const struct node *node)
{
    uint32_t mode = object_mode_of(node->st_mode);
    bool same_kind = mode == entry->version.mode ||
                     (comparison->ignores_modes && S_ISREG(mode) && S_ISREG(entry->version.mode));
    return same_kind && !entry->stage && !entry->intent_to_add &&
           (object_id_equal(&node->id, &entry->version.id) ||
            may_be_converted(comparison, index, entry, node));
}

static void compare(struct comparison *comparison, struct index *index);

static void note_dirty(struct status *status, const char *path, struct file_version clean)
{
    if (status->dirty)
        return;
    status->dirty = true;
    status->witness = xstrdup(path);
    status->clean = clean;
}

static bool has_tree(const struct index *index, const char *tree, struct buf *tree_cache)
{
    struct object_id id;
    if (!tree)
        return index->count == 0;
    return index_hash_tree(index, tree_cache, &id) &&
           strcmp(object_id_to_hex(index->hash, &id).text, tree) == 0;
}

static bool submodule_is_clean(const struct comparison *outer, const char *path,
                               const struct object_id *commit)
{
    auto_free char *work_tree = path_join(outer->work_tree, path);
    auto_free char *prefix = path_join(outer->prefix, path);
    auto_git_folders struct git_folders folders = git_folders_of(work_tree);
    auto_index struct index index = { .hash = outer->manifest->hash };
    struct error ignored;
    if (!folders.own || index_read(folders.own, &index, &ignored) < 0)
        return false;
    auto_cleanup(comparison_done) struct comparison inner = {
        outer->manifest,      outer->hide, work_tree,     prefix,
        outer->ignores_modes, false,       outer->status, outer->is_tracked
    };
    compare(&inner, &index);
    auto_free char *peeled = xasprintf("%s^{tree}", object_id_to_hex(index.hash, commit).text);
    auto_free char *tree = NULL;
    auto_buf struct buf unused = { 0 };
    return !outer->status->dirty &&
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
        comparison->status->has_submodules |= is_checked_out;
        is_clean = !is_checked_out || comparison->is_exported || comparison->status->dirty ||
                   submodule_is_clean(comparison, path, &entry->version.id);
    } else if (!folder) {
        comparison->is_tracked[node - comparison->manifest->nodes] = true;
        is_clean = comparison->is_exported || file_is_clean(comparison, index, entry, node);
    }
    if (!is_clean && !comparison->is_exported)
        note_dirty(comparison->status, path, entry->version);
    bool has_stat = is_clean && node && !folder;
    entry->mtime_s = has_stat ? (uint32_t)(node->stamp.mtime_ns / NS_PER_SECOND) : 0;
    entry->mtime_ns = has_stat ? (uint32_t)(node->stamp.mtime_ns % NS_PER_SECOND) : 0;
    entry->size = has_stat ? (uint32_t)node->stamp.size : 0;
}

/* A conversion changes the size. An edit that kept size and time has the size of the blob. */
static void settle_doubts(struct comparison *comparison, struct index *index)
{
    auto_buf struct buf ids = { 0 };
    auto_buf struct buf sizes = { 0 };
    for (size_t i = 0; i < comparison->doubt_count; i++) {
        const struct object_id *id = &index->entries[comparison->doubts[i]].version.id;
        buf_printf(&ids, "%s\n", object_id_to_hex(index->hash, id).text);
    }
    struct git_call call = { comparison->work_tree,
                             GIT_ARGS("cat-file", "--batch-check=%(objectsize)", "--buffer"),
                             .input = &ids, .output = &sizes };
    if (ids.len)
        git_run(&call, &(struct error){ 0 });
    const char *line = buf_str(&sizes);
    for (size_t i = 0; i < comparison->doubt_count; i++) {
        struct index_entry *entry = &index->entries[comparison->doubts[i]];
        char *end;
        uint32_t size = (uint32_t)strtoull(line, &end, 10);
        if (*end != '\n' || size == entry->size) {
            note_dirty(comparison->status, index_path(index, entry), entry->version);
            entry->mtime_s = entry->mtime_ns = entry->size = 0;
        }
        line = strchrnul(line, '\n');
        line += *line == '\n';
    }
    comparison->doubt_count = 0;
}

static void compare(struct comparison *comparison, struct index *index)
{
    for (size_t i = 0; i < index->count; i++)
        compare_entry(comparison, index, &index->entries[i]);
    settle_doubts(comparison, index);
}

static void find_untracked(const struct comparison *comparison, const struct folder *folder,
                           const char *path)
{
    const struct manifest *manifest = comparison->manifest;
    for (uint32_t i = folder->first; i < folder->first + folder->count; i++) {
        if (comparison->is_tracked[i] || comparison->status->dirty)
            continue;
        auto_free char *child_path = path_join(path, manifest_name(manifest, &manifest->nodes[i]));
        const struct folder *child = manifest_folder(manifest, &manifest->nodes[i]);
        if (child)
            find_untracked(comparison, child, child_path);
        else
            note_dirty(comparison->status, child_path, (struct file_version){ 0 });
    }
}

/* Fills `status` from HEAD. What `staged` knows of a file carries over where they agree. */
static int read_head(const struct repository *repository, struct comparison *comparison,
                     const struct index *staged, struct status *status, struct error *err)
{
    struct index *index = &status->index;
    int r = repository->commit
                ? index_read_tree(repository->checkout, repository->commit, false, index, err)
                : 0;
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
    }
    compare(comparison, index);
    if (r == 0 && !has_tree(index, repository->tree, &status->tree_cache))
        buf_done(&status->tree_cache);
    return r;
}

int status_read(const struct repository *repository, const struct manifest *manifest,
                enum status_source source, struct status *status, struct error *err)
{
    auto_strv struct strv hide = { 0 };
    manifest_hide(manifest, &hide);
    auto_free bool *is_tracked = xcalloc(manifest->header->node_count, sizeof(bool));
    auto_cleanup(comparison_done) struct comparison comparison = { manifest,
                                                                   &hide,
                                                                   repository->checkout,
                                                                   "",
                                                                   repository->ignores_modes,
                                                                   source == STATUS_OF_COMMIT,
                                                                   status,
                                                                   is_tracked };
    *status = (struct status){ .index.hash = repository->hash };
    if (source == STATUS_OF_COMMIT)
        return read_head(repository, &comparison, &(struct index){ 0 }, status, err);
    int r = index_read(repository->folders.own, &status->index, err);
    if (r < 0)
        return r;
    bool has_staged = !has_tree(&status->index, repository->tree, &status->tree_cache);
    status->dirty = has_staged;
    compare(&comparison, &status->index);
    find_untracked(&comparison, manifest_top(manifest), "");
    if (has_staged)
        buf_done(&status->tree_cache);
    if (!has_staged || source == STATUS_WITH_STAGED)
        return 0;
    auto_index struct index staged = status->index;
    status->index = (struct index){ .hash = repository->hash };
    return read_head(repository, &comparison, &staged, status, err);
}
