#include "review/journal.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/digest.h"
#include "base/error.h"
#include "base/path.h"
#include "base/tree.h"
#include "review/changelist.h"
#include "review/worktree.h"

/* In the store; holds one file for each checkout with an apply in progress. */
#define JOURNALS "applying"

enum {
    JOURNAL_FORMAT = 1
};

struct stage_slot stage_slot(size_t index, const char *use)
{
    struct stage_slot slot;
    snprintf(slot.name, sizeof(slot.name), "%zu.%s", index, use);
    return slot;
}

void journal_done(struct journal *journal)
{
    free(journal->stage);
    free(journal->draft);
    changes_done(&journal->moves);
    strv_done(&journal->new_folders);
    *journal = (struct journal){ 0 };
}

static char *journal_name(const struct review *review)
{
    return xasprintf("%s.json", digest_of_str(review->workspace.checkout).hex);
}

int journal_save(const struct review *review, const struct journal *journal, struct error *err)
{
    auto_close int fd = mkdir_beneath(review->store.fd, JOURNALS, 0700);
    if (fd < 0)
        return error_code(err, fd, "start a journal in '%s'", review->store.path);
    auto_free char *draft =
        xasprintf("%s/%s", path_beneath(review->path, review->store.path), journal->draft);
    auto_json json_t *stored = json_pack(
        "{s:i, s:o, s:b, s:s, s:s, s:o, s:o}", "format", JOURNAL_FORMAT, "checkout",
        json_bytes(review->workspace.checkout), "sha256", review->hash == OBJECT_SHA256, "stage",
        journal->stage, "draft", draft, "moves", changelist_to_json(review->hash, &journal->moves),
        "new_folders", json_bytes_list(&journal->new_folders));
    auto_free char *name = journal_name(review);
    int r = json_save_stored(fd, name, stored, true, err);
    return r < 0 ? error_wrap(err, r, "start a journal in '%s'", review->store.path) : 0;
}

/* The result's `draft` is relative to the store. */
static int journal_load(int dir_fd, const char *name, struct journal *journal, struct error *err)
{
    auto_json json_t *stored = NULL;
    int r = json_load_stored(dir_fd, name, JOURNAL_FORMAT, &stored, err);
    if (r < 0)
        return r;
    journal->stage = xstrdup(json_get_str(stored, "stage"));
    journal->draft = xstrdup(json_get_str(stored, "draft"));
    journal->moves.hash = json_get_bool(stored, "sha256") ? OBJECT_SHA256 : OBJECT_SHA1;
    json_get_bytes_list(stored, "new_folders", &journal->new_folders);
    if (!path_is_plain(journal->stage) || !path_is_plain(journal->draft))
        return error_set(err, EBADMSG, "%s is damaged", name);
    return changelist_from_json(journal->moves.hash, json_object_get(stored, "moves"),
                                &journal->moves, err);
}

static bool exists(int dir_fd, const char *name)
{
    struct stat st;
    return fstatat(dir_fd, name, &st, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool remove_empty_folder(int checkout_fd, const char *path)
{
    auto_free char *parent = path_parent(path);
    auto_close int fd = open_beneath(checkout_fd, parent, O_PATH | O_DIRECTORY, 0);
    return fd >= 0 && unlinkat(fd, path_name(path), AT_REMOVEDIR) == 0;
}

/* A file that the user has edited since it was put in place is theirs, and stays. */
static int withdraw_new(int checkout_fd, int stage_fd, const struct changes *moves, size_t index)
{
    const struct change *move = &moves->items[index];
    struct stage_slot slot = stage_slot(index, "new");
    if (!move->after.mode || exists(stage_fd, slot.name))
        return 0;
    struct file_version present;
    int r = worktree_read_version(moves->hash, checkout_fd, move->path, &present);
    if (r < 0 || !file_version_equal(&present, &move->after))
        return r;
    auto_free char *parent = path_parent(move->path);
    auto_close int fd = open_beneath(checkout_fd, parent, O_PATH | O_DIRECTORY, 0);
    if (fd < 0)
        return fd;
    return renameat(fd, path_name(move->path), stage_fd, slot.name) < 0 ? -errno : 0;
}

static int restore_old(struct review *review, int checkout_fd, int stage_fd,
                       const struct journal *journal, size_t index)
{
    const char *path = journal->moves.items[index].path;
    struct stage_slot slot = stage_slot(index, "old");
    if (!exists(stage_fd, slot.name))
        return 0;
    auto_free char *parent = path_parent(path);
    auto_close int fd = mkdir_beneath(checkout_fd, parent, 0777 & ~review->user_umask);
    if (fd >= 0 && !exists(fd, path_name(path)))
        return renameat(stage_fd, slot.name, fd, path_name(path)) < 0 ? -errno : 0;
    auto_free char *spare = xasprintf("%s.%s", journal->stage + 1, slot.name);
    if (renameat(stage_fd, slot.name, checkout_fd, spare) < 0)
        return -errno;
    review_notice(review,
                  "'%s' was edited after the apply began, so it stays as it is; what it "
                  "was before is now '%s'",
                  path, spare);
    return 0;
}

static int undo(struct review *review, int checkout_fd, const struct journal *journal,
                struct error *err)
{
    auto_close int stage_fd = open_beneath(checkout_fd, journal->stage, O_RDONLY | O_DIRECTORY, 0);
    if (stage_fd == -ENOENT || (stage_fd >= 0 && !exists(stage_fd, STAGE_READY)))
        return 0;
    if (stage_fd < 0)
        return error_code(err, stage_fd, "open '%s'", journal->stage);
    const struct changes *moves = &journal->moves;
    for (size_t i = 0; i < moves->count; i++) {
        int r = withdraw_new(checkout_fd, stage_fd, moves, i);
        if (r < 0)
            return error_code(err, r, "take back '%s'", moves->items[i].path);
    }
    for (size_t i = journal->new_folders.count; i-- > 0;)
        remove_empty_folder(checkout_fd, journal->new_folders.items[i]);
    for (size_t i = moves->count; i-- > 0;) {
        int r = restore_old(review, checkout_fd, stage_fd, journal, i);
        if (r < 0)
            return error_code(err, r, "restore '%s'", moves->items[i].path);
    }
    if (unlinkat(stage_fd, STAGE_READY, 0) < 0 || fsync(stage_fd) < 0)
        return error_errno(err, "update '%s'", journal->stage);
    return 0;
}

/* As in git, the folder that the user's shell is in stays. */
static bool is_current_folder(int checkout_fd, const char *path)
{
    struct stat here;
    struct stat st;
    return stat(".", &here) == 0 && fstatat(checkout_fd, path, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
           st.st_dev == here.st_dev && st.st_ino == here.st_ino;
}

static void prune_emptied_folders(int checkout_fd, const struct changes *moves)
{
    for (size_t i = 0; i < moves->count && !moves->items[i].after.mode; i++) {
        auto_free char *folder = path_parent(moves->items[i].path);
        while (*folder && !is_current_folder(checkout_fd, folder) &&
               remove_empty_folder(checkout_fd, folder)) {
            auto_free char *child = folder;
            folder = path_parent(child);
        }
    }
}

static int clear_up(const struct review *review, int checkout_fd, const struct journal *journal,
                    int journals_fd, const char *name)
{
    int r = tree_remove(checkout_fd, journal->stage);
    if (r < 0)
        return r;
    /* The draft goes last: a journal without one is that of an apply that took effect. */
    if (unlinkat(journals_fd, name, 0) < 0)
        return -errno;
    if (exists(review->store.fd, journal->draft) && fsync(journals_fd) == 0)
        unlinkat(review->store.fd, journal->draft, 0);
    return 0;
}

int journal_settle(struct review *review, int checkout_fd, struct error *err)
{
    auto_close int fd = open_beneath(review->store.fd, JOURNALS, O_RDONLY | O_DIRECTORY, 0);
    auto_free char *name = journal_name(review);
    if (fd < 0 && fd != -ENOENT)
        return error_code(err, fd, "open '%s/" JOURNALS "'", review->store.path);
    if (fd < 0 || !exists(fd, name))
        return 0;
    auto_journal struct journal journal = { 0 };
    int r = journal_load(fd, name, &journal, err);
    if (r < 0) {
        error_hint(err,
                   "the files that it replaced are in the checkout's .redil-apply-* folder; "
                   "save any that you need, then delete '%s/" JOURNALS "/%s'",
                   review->store.path, name);
        return error_wrap(err, r, "read the journal of an interrupted apply");
    }
    /* With the sandbox's folder gone, so is the proof that the apply took effect. */
    auto_free char *review_folder = path_parent(journal.draft);
    bool undoing =
        exists(review->store.fd, journal.draft) || !exists(review->store.fd, review_folder);
    if (!undoing)
        prune_emptied_folders(checkout_fd, &journal.moves);
    if (undoing && (r = undo(review, checkout_fd, &journal, err)) < 0) {
        error_hint(err, "nothing is lost; put that right, and the next 'redil apply' goes on");
        return error_wrap(err, r, "undo an unfinished apply");
    }
    r = clear_up(review, checkout_fd, &journal, fd, name);
    return r < 0 ? error_code(err, r, "remove '%s' from the checkout", journal.stage) : undoing;
}

int journal_recover(struct review *review, int checkout_fd, struct error *err)
{
    int r = journal_settle(review, checkout_fd, err);
    if (r > 0)
        review_notice(review,
                      "an earlier apply to this checkout was interrupted, and is now undone");
    return MIN_OF(r, 0);
}
