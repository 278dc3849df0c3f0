#include "workspace/seed.h"

#include <fcntl.h>
#include <string.h>

#include "base/digest.h"
#include "base/error.h"
#include "base/io.h"
#include "base/path.h"
#include "store/store.h"
#include "workspace/cache.h"
#include "workspace/compare.h"
#include "workspace/mirror.h"
#include "workspace/pin.h"
#include "workspace/repository.h"
#include "workspace/status.h"
#include "workspace/workspace.h"

enum {
    REFS_MAX_BYTES = 1 << 30
};

static const char *const planted_folders[] = {
    ".git",      ".git/hooks",      ".git/info",      ".git/objects", ".git/objects/info",
    ".git/refs", ".git/refs/heads", ".git/refs/tags",
};

/* In the part, each goes by its last component. One that would be empty isn't there. */
static const char *const planted_files[] = {
    ".git/HEAD", ".git/config", ".git/packed-refs", ".git/shallow", ".git/info/exclude",
};

static void add_setting(struct buf *config, const char *key, const char *value)
{
    if (!value)
        return;
    buf_printf(config, "\t%s = \"", key);
    for (const char *c = value; *c; c++) {
        if (strchr("\"\\\n", *c))
            buf_add_char(config, '\\');
        buf_add(config, *c == '\n' ? "n" : c, 1);
    }
    buf_add_str(config, "\"\n");
}

static void describe_config(const struct seed_request *request, bool hides, struct buf *config)
{
    const struct repository *repository = request->repository;
    bool lacks_objects = repository->is_partial || (hides && !request->full_history);
    bool is_sha256 = repository->hash == OBJECT_SHA256;
    /* Layers keep a file's size and mtime, but not its inode, owner or ctime. */
    buf_printf(config,
               "[core]\n\trepositoryformatversion = %d\n\tfilemode = %s\n\tbare = false\n"
               "\tlogallrefupdates = true\n\tcheckStat = minimal\n\ttrustCtime = false\n",
               lacks_objects || is_sha256, repository->ignores_modes ? "false" : "true");
    /* A commit's files come as git stores them, and a checkout's with its line endings. */
    if (!request->from_commit) {
        add_setting(config, "autocrlf", repository->autocrlf);
        add_setting(config, "eol", repository->eol);
    }
    if (lacks_objects || is_sha256)
        buf_add_str(config, "[extensions]\n");
    if (is_sha256)
        buf_add_str(config, "\tobjectFormat = sha256\n");
    /* Git commits a tree with absent blobs only if some remote has promised them. */
    if (lacks_objects)
        buf_add_str(config, "\tpartialClone = not-in-this-sandbox\n");
    if (repository->user_name || repository->user_email)
        buf_add_str(config, "[user]\n");
    add_setting(config, "name", repository->user_name);
    add_setting(config, "email", repository->user_email);
}

static int describe_refs(const struct seed_request *request, struct buf *refs, struct buf *shallow,
                         struct error *err)
{
    const struct repository *repository = request->repository;
    if (!request->full_history) {
        if (repository->commit && repository->branch)
            buf_printf(refs, "%s refs/heads/%s\n", repository->commit, repository->branch);
        if (repository->commit)
            buf_printf(shallow, "%s\n", repository->commit);
        return 0;
    }
    auto_free char *refs_path = cache_path(request->cache, repository->part, REPOSITORY_REFS);
    auto_free char *shallow_path = path_join(repository->folders.common, "shallow");
    int r = file_read_at(AT_FDCWD, refs_path, REFS_MAX_BYTES, refs);
    if (r < 0)
        return error_code(err, r, "read '%s'", refs_path);
    r = file_read_at(AT_FDCWD, shallow_path, REFS_MAX_BYTES, shallow);
    return r < 0 && r != -ENOENT ? error_code(err, r, "read '%s'", shallow_path) : 0;
}

/* The index is large, so it lies in a layer beneath the writable one instead of being copied. */
static int write_index(const struct cache *cache, const char *part, const struct status *status,
                       struct error *err)
{
    auto_close int fd = cache_add_files(cache, part, err);
    if (fd < 0)
        return fd;
    auto_buf struct buf data = { 0 };
    index_serialize(&status->index, &status->tree_cache, &data);
    int r = mkdir_parents(fd, ".git", 0755);
    if (r == 0)
        r = file_write_at(fd, ".git/index", 0644, data.data, data.len);
    return r < 0 ? error_code(err, r, "write git's index in '%s'", cache->path) : 0;
}

static int write_planted(const struct seed_request *request, bool hides, const char *part,
                         struct error *err)
{
    const struct repository *repository = request->repository;
    auto_buf struct buf head = { 0 };
    auto_buf struct buf config = { 0 };
    auto_buf struct buf refs = { 0 };
    auto_buf struct buf shallow = { 0 };
    auto_buf struct buf exclude = { 0 };
    if (repository->branch || !repository->commit)
        buf_printf(&head, "ref: refs/heads/%s\n", repository->branch ? repository->branch : "main");
    else
        buf_printf(&head, "%s\n", repository->commit);
    describe_config(request, hides, &config);
    repository_add_excludes(repository, &repository->folders, &exclude);
    int r = describe_refs(request, &refs, &shallow, err);
    const struct buf *contents[ARRAY_LEN(planted_files)] = { &head, &config, &refs, &shallow,
                                                             &exclude };
    for (size_t i = 0; r == 0 && i < ARRAY_LEN(planted_files); i++)
        if (contents[i]->len)
            r = cache_write(request->cache, part, path_name(planted_files[i]), contents[i], err);
    return r;
}

/* Git inside takes a file for clean if it has the size and the whole second that the index has. */
static bool git_would_notice(const struct manifest *then, const struct manifest *now,
                             const struct changes *changes)
{
    for (size_t i = 0; i < changes->count; i++) {
        const struct node *old = manifest_find(then, changes->items[i].path);
        const struct node *new = manifest_find(now, changes->items[i].path);
        if (old && new && (uint32_t)old->stamp.size == (uint32_t) new->stamp.size &&
            old->stamp.mtime_ns / NS_PER_SECOND == new->stamp.mtime_ns / NS_PER_SECOND)
            return false;
    }
    return true;
}

/* Whether a seed that was made for an earlier base serves this one too. Like the host's own, its
 * index needn't change when files are edited, which spares a start the reading of all of it. */
static bool still_serves(const struct seed_request *request, const json_t *notes, const char *part,
                         bool *ret_dirty)
{
    const struct manifest *now = &request->pin->manifest;
    *ret_dirty = json_get_bool(notes, "dirty");
    if (strcmp(json_get_str(notes, "base"), request->pin->layers.items[0]) == 0)
        return true;
    auto_free char *path = cache_path(request->cache, part, MANIFEST_FILE);
    auto_manifest struct manifest then = { 0 };
    if (!json_get_bool(notes, "lasts") || manifest_open(path, &then, &(struct error){ 0 }) < 0)
        return false;
    auto_free char *witness = json_get_bytes(notes, "witness");
    struct file_version version = node_version(witness ? manifest_find(now, witness) : NULL);
    if (witness &&
        strcmp(object_id_to_hex(now->hash, &version.id).text, json_get_str(notes, "clean")) == 0)
        return false;
    auto_changes struct changes changes = { 0 };
    compare_manifests(&then, now, &changes);
    *ret_dirty |= changes.count > 0;
    return git_would_notice(&then, now, &changes);
}

static int make_seed(const struct seed_request *request, bool hides, json_t *notes, char **ret_part,
                     struct error *err)
{
    const struct repository *repository = request->repository;
    /* A staged change to a hidden file would slip into the agent's first commit. */
    enum status_source from = request->from_commit              ? STATUS_OF_COMMIT
                              : request->full_history && !hides ? STATUS_WITH_STAGED
                                                                : STATUS_UNSTAGED;
    auto_status struct status status = { 0 };
    int r = status_read(repository, &request->pin->manifest, from, &status, err);
    if (r < 0 || (r = cache_add_part(request->cache, "seed", ret_part, err)) < 0)
        return r;
    auto_free char *manifest = path_join(request->pin->layers.items[0], MANIFEST_FILE);
    auto_free char *kept = path_join(*ret_part, MANIFEST_FILE);
    bool lasts = !request->from_commit && !status.has_submodules && !repository->ignores_modes &&
                 linkat(request->cache->fd, manifest, request->cache->fd, kept, 0) == 0;
    json_object_update_new(notes,
                           json_pack("{s:b, s:b, s:o, s:s}", "dirty", status.dirty, "lasts", lasts,
                                     "witness", json_bytes(status.witness), "clean",
                                     object_id_to_hex(repository->hash, &status.clean.id).text));
    r = write_index(request->cache, *ret_part, &status, err);
    return r < 0 ? r : write_planted(request, hides, *ret_part, err);
}

int seed_prepare(const struct seed_request *request, char **ret_part, bool *ret_dirty,
                 struct error *err)
{
    const struct repository *repository = request->repository;
    auto_strv struct strv hide = { 0 };
    manifest_hide(&request->pin->manifest, &hide);
    auto_free char *slot = cache_slot_name(request->from_commit ? "commit-seed" : "seed", &hide);
    auto_buf struct buf inputs = { 0 };
    buf_printf(&inputs, "%s %s %s %d\n", repository->part,
               repository->commit ? repository->commit : "",
               repository->branch ? repository->branch : "", request->full_history);
    repository_add_excludes(repository, &repository->folders, &inputs);
    struct digest source = digest_of(inputs.data, inputs.len);
    auto_strv struct strv parts = { 0 };
    auto_json json_t *recalled = cache_recall(request->cache, slot, &parts);
    if (recalled && strcmp(json_get_str(recalled, "source"), source.hex) == 0 &&
        still_serves(request, recalled, parts.items[0], ret_dirty)) {
        *ret_part = xstrdup(parts.items[0]);
        return 0;
    }
    auto_json json_t *notes =
        json_pack("{s:s, s:s}", "source", source.hex, "base", request->pin->layers.items[0]);
    int r = make_seed(request, hide.count, notes, ret_part, err);
    if (r < 0)
        return r;
    *ret_dirty = json_get_bool(notes, "dirty");
    return cache_remember(request->cache, slot, take_ptr(&notes), &(struct strv){ ret_part, 1 },
                          err);
}

static int plant_file(int seed_fd, int upper_fd, const char *path, const struct owner *owner)
{
    auto_close int from_fd = openat(seed_fd, path_name(path), O_RDONLY | O_CLOEXEC);
    if (from_fd < 0)
        return errno == ENOENT ? 0 : -errno;
    auto_close int to_fd = owner_create_file(owner, upper_fd, path, 0644);
    return to_fd < 0 ? to_fd : fd_copy(from_fd, to_fd);
}

static int plant_alternates(const struct workspace *workspace, int upper_fd,
                            const struct owner *owner)
{
    auto_buf struct buf lines = { 0 };
    for (size_t i = 0; i < workspace->view_count; i++)
        buf_printf(&lines, "%s\n", workspace->views[i].to);
    auto_close int fd = owner_create_file(owner, upper_fd, ".git/objects/info/alternates", 0644);
    return fd < 0 ? fd : fd_write_all(fd, lines.data, lines.len);
}

int seed_plant(const struct workspace *workspace, int upper_fd, const struct owner *owner,
               struct error *err)
{
    const struct workspace_parts *parts = &workspace->parts;
    auto_free char *seed = cache_path_of(workspace->box->store, parts->cache, parts->seed, "");
    auto_close int seed_fd = open(seed, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (seed_fd < 0)
        return error_errno(err, "open '%s'", seed);
    int r = 0;
    for (size_t i = 0; r == 0 && i < ARRAY_LEN(planted_folders); i++)
        r = owner_make_folder(owner, upper_fd, planted_folders[i], 0755);
    for (size_t i = 0; r == 0 && i < ARRAY_LEN(planted_files); i++)
        r = plant_file(seed_fd, upper_fd, planted_files[i], owner);
    if (r == 0)
        r = plant_alternates(workspace, upper_fd, owner);
    return r < 0 ? error_code(err, r, "write the sandbox's git folder") : 0;
}
