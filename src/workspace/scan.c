#include "workspace/scan.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/error.h"
#include "base/io.h"
#include "base/path.h"
#include "base/tree.h"
#include "workspace/content.h"
#include "workspace/ignore.h"
#include "workspace/index.h"
#include "workspace/parallel.h"
#include "workspace/repository.h"

#define RULES_FILE ".gitignore"

enum {
    RULES_MAX_BYTES = 100 << 20
};

/* What the repository that a folder is in tracks. Most scans never need to know. */
struct tracked {
    struct git_folders folders;
    size_t prefix_len;
    bool changed, is_read;
    struct index index;
};

/* What a folder takes from those above it. */
struct place {
    struct scan *scan;
    struct draft *draft;
    struct tracked *tracked;
    const struct ignore *ignore;
    bool rules_changed;
    int depth;
};

void scan_done(struct scan *scan)
{
    fd_close(&scan->checkout_fd);
    strv_done(&scan->left_out);
    strv_done(&scan->unreadable);
}

static void tracked_done(struct tracked *tracked)
{
    git_folders_done(&tracked->folders);
    index_done(&tracked->index);
}

enum tracking {
    UNTRACKED,
    TRACKED, /* for a folder: something in it is */
    TRACKED_AS_SUBMODULE,
};

/* Returns an enum tracking, or -errno. */
static int find_tracking(struct tracked *tracked, const char *path, bool is_folder,
                         struct error *err)
{
    if (!tracked->is_read && tracked->folders.own) {
        int r = index_read_any(tracked->folders.own, &tracked->index, err);
        if (r < 0)
            return r;
    }
    tracked->is_read = true;
    const struct index_entry *entry = index_find(&tracked->index, path + tracked->prefix_len);
    if (!is_folder)
        return entry ? TRACKED : UNTRACKED;
    if (entry && entry->version.mode == MODE_SUBMODULE)
        return TRACKED_AS_SUBMODULE;
    return index_has_beneath(&tracked->index, path + tracked->prefix_len) ? TRACKED : UNTRACKED;
}

static void leave_out(struct scan *scan, struct draft_folder *folder, const char *name)
{
    buf_add(&folder->left_out, name, strlen(name) + 1);
    strv_add_owned(&scan->left_out, path_join(folder->path, name));
}

static int list_entry(const struct place *place, struct draft_folder *folder, const char *path,
                      uint32_t type, struct error *err)
{
    const char *name = path_name(path);
    const char *state = place->scan->state_folder;
    bool is_folder = S_ISDIR(type);
    if (object_mode_of(type) == MODE_ABSENT || strcmp(name, ".git") == 0 ||
        (state && strcmp(path, state) == 0) || path_is_hidden(place->draft->hide, path, is_folder))
        return 0;
    bool is_ignored = folder->info.flags & FOLDER_IGNORED ||
                      name_is_reserved(name, S_ISLNK(type)) ||
                      ignore_matches(place->ignore, path, is_folder);
    if (is_ignored) {
        folder->info.flags |= FOLDER_USES_INDEX;
        int tracking = find_tracking(place->tracked, path, is_folder, err);
        if (tracking == UNTRACKED)
            leave_out(place->scan, folder, name);
        if (tracking <= UNTRACKED)
            return tracking;
    }
    draft_add_node(place->draft, folder, name, type);
    return 0;
}

static int list_afresh(const struct place *place, struct draft_folder *folder, int fd,
                       struct error *err)
{
    auto_dir DIR *dir = dir_open_at(fd, ".");
    auto_buf struct buf path = { 0 };
    buf_printf(&path, "%s%s", folder->path, *folder->path ? "/" : "");
    size_t prefix_len = path.len;
    for (struct dirent *entry; dir && (entry = dir_next(dir));) {
        struct stat st = { .st_mode = DTTOIF((mode_t)entry->d_type) };
        if (entry->d_type == DT_UNKNOWN && fstatat(fd, entry->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        buf_truncate(&path, prefix_len);
        buf_add_str(&path, entry->d_name);
        int r = list_entry(place, folder, path.data, st.st_mode & S_IFMT, err);
        if (r < 0)
            return r;
    }
    if (errno)
        return error_errno(err, "list '%s/%s'", place->scan->repository->checkout, folder->path);
    draft_sort(folder);
    folder->touched = true;
    if (folder->count || strlen(folder->path) <= place->tracked->prefix_len)
        return 0;
    folder->info.flags |= FOLDER_USES_INDEX;
    int tracking = find_tracking(place->tracked, folder->path, true, err);
    if (tracking == TRACKED_AS_SUBMODULE)
        folder->info.flags |= FOLDER_VACANT;
    return MIN_OF(tracking, 0);
}

static void list_as_before(const struct place *place, struct draft_folder *folder,
                           const struct folder *before)
{
    const struct manifest *manifest = place->draft->previous;
    folder->info.flags |= before->flags & (FOLDER_USES_INDEX | FOLDER_VACANT);
    folder->nodes = xreallocarray(NULL, before->count, sizeof(*folder->nodes));
    for (; folder->count < before->count; folder->count++) {
        const struct node *node = &manifest->nodes[before->first + folder->count];
        folder->nodes[folder->count] = (struct draft_node){
            .name = manifest_name(manifest, node),
            .node.st_mode = node->st_mode,
            .previous = node,
        };
    }
    for (const char *name = manifest->text + before->left_out; *name; name += strlen(name) + 1)
        leave_out(place->scan, folder, name);
}

static int read_rules(struct draft_folder *folder, int folder_fd, const char *checkout,
                      struct error *err)
{
    auto_close int fd = content_open(folder_fd, RULES_FILE, NULL);
    if (fd == -ENOENT || fd == -ELOOP || fd == -EINVAL)
        return 0;
    auto_buf struct buf text = { 0 };
    int r = fd < 0 ? fd : fd_read_all(fd, RULES_MAX_BYTES, &text);
    /* Going on without the rules would let in what they keep out. */
    if (r < 0)
        return error_code(err, r, "read " RULES_FILE " in '%s/%s'", checkout, folder->path);
    folder->info.flags |= FOLDER_HAS_RULES;
    ignore_add_text(&folder->rules, buf_str(&text), text.len);
    return 0;
}

/* Makes `own` the place's repository if the folder is the top of one. */
static int enter_repository(struct place *place, struct draft_folder *folder, int fd,
                            const struct folder *before, struct tracked *own, struct error *err)
{
    const struct repository *repository = place->scan->repository;
    if (folder->parent && faccessat(fd, ".git", F_OK, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    /* To git, a folder with tracked files is an ordinary one, whatever else is in it. */
    if (folder->parent &&
        (place->tracked->changed || !before || !(before->flags & FOLDER_REPOSITORY))) {
        folder->info.flags |= FOLDER_USES_INDEX;
        int tracking = find_tracking(place->tracked, folder->path, true, err);
        if (tracking < 0 || tracking == TRACKED)
            return MIN_OF(tracking, 0);
    }
    auto_free char *top = path_join(repository->checkout, folder->path);
    own->folders = git_folders_of(top);
    if (!own->folders.own && folder->parent)
        return 0;
    if (own->folders.own) {
        auto_free char *index = path_join(own->folders.own, "index");
        folder->info.index = stamp_of_path(AT_FDCWD, index, place->draft->started_ns);
        own->changed = !before || !stamp_holds(&before->index, &folder->info.index);
        repository_add_excludes(repository, &own->folders, &folder->rules);
    }
    own->prefix_len = folder->parent ? strlen(folder->path) + 1 : 0;
    own->index.hash = repository->hash;
    folder->info.flags = own->folders.own ? FOLDER_REPOSITORY : 0;
    folder->touched |= own->changed;
    place->tracked = own;
    place->ignore = NULL;
    return 0;
}

static int scan_folder(struct place place, struct draft_folder *folder, int fd, struct error *err);

/* Git warns of what it can't read and goes on, but a tracked file would then look deleted. */
static int pass_over(const struct place *place, const char *path, bool is_folder, struct error *err)
{
    int tracking = find_tracking(place->tracked, path, is_folder, err);
    if (tracking == UNTRACKED)
        strv_add(&place->scan->unreadable, path);
    if (tracking <= UNTRACKED)
        return tracking;
    return content_refuse_unreadable(path, err);
}

static int scan_child(const struct place *place, struct draft_folder *folder, int folder_fd,
                      struct draft_node *child, struct error *err)
{
    auto_free char *path = path_join(folder->path, child->name);
    if (place->depth == WORKSPACE_DEPTH_MAX || strlen(path) >= PATH_MAX - NAME_MAX - 1) {
        int r = error_set(err, ENAMETOOLONG, "the folder '%.200s' is nested too deeply", path);
        error_hint(err, "add it to .gitignore, or to 'hide' in the policy");
        return r;
    }
    auto_close int fd =
        openat(folder_fd, child->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0) {
        child->node.st_mode = 0;
        if (errno == EACCES)
            return pass_over(place, path, true, err);
        return content_has_vanished(-errno) ? 0 : error_errno(err, "open '%s'", path);
    }
    child->folder = draft_add_folder(place->draft, folder, child->name, child->previous);
    const struct folder *before = manifest_folder(place->draft->previous, child->previous);
    if (before && !place->rules_changed && !(before->flags & FOLDER_REPOSITORY))
        child->folder->info.flags = before->flags & FOLDER_IGNORED;
    else if (folder->info.flags & FOLDER_IGNORED || name_is_reserved(child->name, false) ||
             ignore_matches(place->ignore, path, true))
        child->folder->info.flags = FOLDER_IGNORED;
    return scan_folder(*place, child->folder, fd, err);
}

static int scan_children(const struct place *place, struct draft_folder *folder, int fd,
                         struct error *err)
{
    for (size_t i = 0; i < folder->count; i++) {
        bool is_folder = S_ISDIR(folder->nodes[i].node.st_mode);
        int r = is_folder ? scan_child(place, folder, fd, &folder->nodes[i], err) : 0;
        if (r < 0)
            return r;
        place->draft->file_count += !is_folder;
    }
    draft_drop_vanished(folder);
    return 0;
}

static int scan_folder(struct place place, struct draft_folder *folder, int fd, struct error *err)
{
    const struct manifest *manifest = place.draft->previous;
    const struct folder *before = manifest_folder(manifest, folder->previous);
    const char *checkout = place.scan->repository->checkout;
    struct stat st;
    if (fstat(fd, &st) < 0)
        return error_errno(err, "examine '%s/%s'", checkout, folder->path);
    folder->self.st_mode = content_stored_mode(st.st_mode);
    folder->self.stamp = stamp_of(&st, place.draft->started_ns);
    bool is_same = before && stamp_holds(&folder->previous->stamp, &folder->self.stamp);
    auto_cleanup(tracked_done) struct tracked own = { 0 };
    int r = 0;
    if (!is_same || !folder->parent || before->flags & (FOLDER_REPOSITORY | FOLDER_USES_INDEX))
        r = enter_repository(&place, folder, fd, before, &own, err);
    if (r == 0 && (!is_same || before->flags & FOLDER_HAS_RULES))
        r = read_rules(folder, fd, checkout, err);
    if (r < 0)
        return r;
    place.rules_changed |=
        !before || (before->flags ^ folder->info.flags) & (FOLDER_REPOSITORY | FOLDER_IGNORED) ||
        strcmp(manifest->text + before->rules, buf_str(&folder->rules)) != 0;
    auto_ignore struct ignore ignore =
        ignore_parse(place.ignore, folder->path, buf_str(&folder->rules));
    place.ignore = &ignore;
    place.depth++;
    if (is_same && !place.rules_changed &&
        !(place.tracked->changed && before->flags & FOLDER_USES_INDEX))
        list_as_before(&place, folder, before);
    else if ((r = list_afresh(&place, folder, fd, err)) < 0)
        return r;
    return scan_children(&place, folder, fd, err);
}

int scan_list(struct scan *scan, struct draft *draft, struct error *err)
{
    struct draft_folder *top = draft_add_folder(draft, NULL, "", draft->previous->nodes);
    struct tracked none = { 0 };
    return scan_folder((struct place){ scan, draft, &none }, top, scan->checkout_fd, err);
}

struct comparison {
    const struct scan *scan;
    const struct draft *draft;
};

/* Returns whether the manifest's entry can stay as it is. */
static bool compare_file(const struct draft *draft, int folder_fd, struct draft_node *file)
{
    const struct node *previous = take_ptr(&file->previous);
    struct stat st;
    if (!previous || fstatat(folder_fd, file->name, &st, AT_SYMLINK_NOFOLLOW) < 0 ||
        S_ISDIR(st.st_mode) || content_stored_mode(st.st_mode) != previous->st_mode)
        return false;
    struct stamp stamp = stamp_of(&st, draft->started_ns);
    bool holds = stamp_holds(&previous->stamp, &stamp);
    struct object_id id;
    if (!holds &&
        (stamp.size != previous->stamp.size || stamp.mtime_ns != previous->stamp.mtime_ns ||
         content_hash(draft->hash, folder_fd, file->name, st.st_mode, UINT64_MAX, &id) < 0 ||
         !object_id_equal(&id, &previous->id)))
        return false;
    file->previous = previous;
    file->node = *previous;
    file->node.stamp = stamp;
    return holds;
}

static int compare_folder(size_t number, void *context, struct error *err)
{
    const struct comparison *comparison = context;
    struct draft_folder *folder = comparison->draft->folders[number];
    auto_close int fd = -EBADF;
    for (size_t i = 0; folder->previous && i < folder->count; i++) {
        struct draft_node *file = &folder->nodes[i];
        if (file->folder)
            continue;
        if (fd == -EBADF)
            fd = open_beneath(comparison->scan->checkout_fd, folder->path, O_PATH | O_DIRECTORY, 0);
        if (fd < 0 && !content_has_vanished(fd))
            return error_code(err, fd, "open '%s'", folder->path);
        folder->touched |= !compare_file(comparison->draft, fd, file);
    }
    return 0;
}

int scan_compare(const struct scan *scan, struct draft *draft, struct error *err)
{
    struct comparison comparison = { scan, draft };
    return parallel_run(draft->folder_count, draft->previous->header ? draft->file_count : 0,
                        PACE_COMPUTING, compare_folder, &comparison, err);
}
