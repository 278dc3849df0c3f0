#include <string.h>

#include "base/error.h"
#include "base/path.h"
#include "workspace/export.h"
#include "workspace/git.h"
#include "workspace/ignore.h"
#include "workspace/index.h"
#include "workspace/repository.h"

/* Of one repository's tree: the checkout's own, or a submodule's. */
struct listing {
    const struct repository *repository;
    struct draft *draft;
    const struct draft_folder *top;
    const struct index *tree;
    size_t next;
};

static int read_rules(const struct listing *listing, struct draft_folder *folder, struct error *err)
{
    for (size_t i = 0; i < folder->count; i++) {
        const struct draft_node *file = &folder->nodes[i];
        if (!S_ISREG(file->node.st_mode) || strcmp(file->name, ".gitignore") != 0)
            continue;
        auto_buf struct buf text = { 0 };
        struct object_hex id = object_id_to_hex(listing->draft->hash, &file->node.id);
        const char *const *args = GIT_ARGS("cat-file", "blob", id.text);
        int r = git_run(&(struct git_call){ folder->work_tree, args, .output = &text }, err);
        if (r < 0)
            return r;
        ignore_add_text(&folder->rules, buf_str(&text), text.len);
    }
    return 0;
}

static void add_file(struct draft *draft, struct draft_folder *folder, const char *name,
                     const struct file_version *version)
{
    uint32_t st_mode = version->mode == MODE_LINK ? S_IFLNK | 0777
                       : version->mode & S_IXUSR  ? MODE_EXECUTABLE
                                                  : MODE_FILE;
    struct draft_node *file = draft_add_node(draft, folder, name, st_mode);
    if (file->previous && file->previous->st_mode == st_mode &&
        !(file->previous->flags & NODE_LFS_POINTER) &&
        object_id_equal(&file->previous->id, &version->id)) {
        file->node = *file->previous;
    } else {
        file->previous = NULL;
        file->node.id = version->id;
    }
    draft->file_count++;
}

static int list_folder(struct listing *listing, struct draft_folder *folder, int depth,
                       struct error *err);

static int list_repository(struct listing listing, struct draft_folder *top, const char *work_tree,
                           int depth, struct error *err)
{
    auto_git_folders struct git_folders folders = git_folders_of(work_tree);
    struct strv *work_trees = &listing.draft->work_trees;
    strv_add(work_trees, work_tree);
    top->work_tree = work_trees->items[work_trees->count - 1];
    top->info.flags = FOLDER_REPOSITORY;
    repository_add_excludes(listing.repository, &folders, &top->rules);
    listing.top = top;
    return list_folder(&listing, top, depth, err);
}

/* From the submodule that is checked out there, if that has the commit. */
static int list_submodule(const struct listing *outer, struct draft_folder *folder,
                          const struct object_id *commit, int depth, struct error *err)
{
    struct draft *draft = outer->draft;
    auto_free char *work_tree = path_join(outer->repository->checkout, folder->path);
    auto_git_folders struct git_folders folders = git_folders_of(work_tree);
    auto_index struct index tree = { .hash = draft->hash };
    if (folders.own && index_read_tree(work_tree, object_id_to_hex(draft->hash, commit).text, true,
                                       &tree, err) == 0)
        return list_repository((struct listing){ outer->repository, draft, .tree = &tree }, folder,
                               work_tree, depth, err);
    folder->info.flags = FOLDER_VACANT;
    folder->touched = true;
    strv_add(&draft->lacking, folder->path);
    return 0;
}

static int list_entry(struct listing *listing, struct draft_folder *folder, const char *name,
                      const struct file_version *version, int depth, struct error *err)
{
    struct draft *draft = listing->draft;
    auto_free char *path = path_join(folder->path, name);
    bool is_folder = version->mode == MODE_FOLDER || version->mode == MODE_SUBMODULE;
    /* A slash here means that the folder was hidden. */
    if (strchr(name, '/') || path_is_hidden(draft->hide, path, is_folder))
        return 0;
    if (!*name || strcasecmp(name, ".git") == 0 || depth == WORKSPACE_DEPTH_MAX)
        return error_set(err, EINVAL, "the commit has a path that can't be checked out: '%s'",
                         path);
    if (!is_folder) {
        add_file(draft, folder, name, version);
        return 0;
    }
    struct draft_node *node = draft_add_node(draft, folder, name, S_IFDIR);
    node->folder = draft_add_folder(draft, folder, name, node->previous);
    node->folder->work_tree = folder->work_tree;
    return version->mode == MODE_FOLDER
               ? list_folder(listing, node->folder, depth + 1, err)
               : list_submodule(listing, node->folder, &version->id, depth + 1, err);
}

static int list_folder(struct listing *listing, struct draft_folder *folder, int depth,
                       struct error *err)
{
    const char *in_tree = path_beneath(folder->path, listing->top->path);
    folder->touched = true;
    while (listing->next < listing->tree->count) {
        const struct index_entry *entry = &listing->tree->entries[listing->next];
        const char *name = path_beneath(index_path(listing->tree, entry), in_tree);
        if (!name)
            break;
        listing->next++;
        int r = list_entry(listing, folder, name, &entry->version, depth, err);
        if (r < 0)
            return r;
    }
    draft_sort(folder);
    return read_rules(listing, folder, err);
}

static void mark_ignored(struct draft_folder *folder, const struct ignore *outer)
{
    auto_ignore struct ignore ignore = ignore_parse(outer, folder->path, buf_str(&folder->rules));
    for (size_t i = 0; i < folder->count; i++) {
        struct draft_folder *child = folder->nodes[i].folder;
        if (!child)
            continue;
        bool is_repository = child->info.flags & FOLDER_REPOSITORY;
        if (!is_repository && (folder->info.flags & FOLDER_IGNORED ||
                               name_is_reserved(folder->nodes[i].name, false) ||
                               ignore_matches(&ignore, child->path, true)))
            child->info.flags |= FOLDER_IGNORED;
        mark_ignored(child, is_repository ? NULL : &ignore);
    }
}

int export_list(const struct repository *repository, struct draft *draft, struct error *err)
{
    struct draft_folder *top = draft_add_folder(draft, NULL, "", draft->previous->nodes);
    auto_index struct index tree = { .hash = draft->hash };
    int r = index_read_tree(repository->checkout, repository->commit, true, &tree, err);
    if (r == 0)
        r = list_repository((struct listing){ repository, draft, .tree = &tree }, top,
                            repository->checkout, 0, err);
    if (r == 0)
        mark_ignored(top, NULL);
    return r;
}
