/* journal.h explains the stage, and the order of the steps. */
#include "review/install.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/digest.h"
#include "base/error.h"
#include "base/io.h"
#include "base/path.h"
#include "review/blobs.h"
#include "review/changelist.h"
#include "review/journal.h"
#include "review/record.h"
#include "review/worktree.h"

enum {
    RANDOM_NAME_DIGITS = 12
};

struct install {
    struct review *review;
    const struct journal *journal;
    int checkout_fd, stage_fd;
    struct stat top;
    struct flush flush;
};

static bool stat_beneath(int root_fd, const char *path, struct stat *ret_st)
{
    auto_close int fd = open_beneath(root_fd, path, O_PATH | O_NOFOLLOW, 0);
    return fd >= 0 && fstat(fd, ret_st) == 0;
}

/* `previous` sorts just before `path`, so it has added any folder that the two share. */
static void list_new_folders(int checkout_fd, const char *path, const char *previous,
                             struct strv *folders)
{
    for (const char *end = strchr(path, '/'); end; end = strchr(end + 1, '/')) {
        auto_free char *folder = xstrndup(path, (size_t)(end - path));
        struct stat st;
        if (!path_beneath(previous, folder) &&
            !(stat_beneath(checkout_fd, folder, &st) && S_ISDIR(st.st_mode)))
            strv_add_owned(folders, take_ptr(&folder));
    }
}

static void plan_moves(int checkout_fd, const struct merge *merge, struct journal *journal)
{
    for (size_t i = 0; i < merge->count; i++) {
        const struct step *step = &merge->steps[i];
        if (step_writes(step) && !step->result.mode)
            changelist_add(&journal->moves, step->incoming->path, &step->present, &step->result);
    }
    const char *previous = "";
    for (size_t i = 0; i < merge->count; i++) {
        const struct step *step = &merge->steps[i];
        if (!step_writes(step) || !step->result.mode)
            continue;
        changelist_add(&journal->moves, step->incoming->path, &step->present, &step->result);
        list_new_folders(checkout_fd, step->incoming->path, previous, &journal->new_folders);
        previous = step->incoming->path;
    }
}

/* Root leaves another user's checkout theirs. A file system without owners refuses, harmlessly. */
static void give_to_owner(int dir_fd, const char *name, const struct stat *owner)
{
    if (geteuid() == 0 &&
        fchownat(dir_fd, name, owner->st_uid, owner->st_gid, AT_SYMLINK_NOFOLLOW) < 0)
        return;
}

/* As in git, only the executable bit comes from the change; the rest is the user's. */
static mode_t choose_permissions(const struct install *install, const struct change *move,
                                 const struct stat *old)
{
    bool executable = move->after.mode == MODE_EXECUTABLE;
    if (!old)
        return (executable ? 0777 : 0666) & ~install->review->user_umask;
    if (move->before.mode == move->after.mode)
        return old->st_mode & 0777;
    mode_t plain = old->st_mode & 0666;
    return executable ? plain | S_IXUSR | (plain & 0444) >> 2 : plain;
}

static int stage_content(struct install *install, const struct change *move, const char *name,
                         mode_t permissions, struct error *err)
{
    int r;
    if (move->after.mode == MODE_LINK) {
        auto_free char *target = NULL;
        if ((r = blob_read_target(install->review, &move->after.id, &target, err)) < 0)
            return error_wrap(err, r, "write '%s'", move->path);
        r = symlinkat(target, install->stage_fd, name) < 0 ? -errno : 0;
    } else {
        auto_close int from_fd = blob_open(install->review, &move->after.id, err);
        if (from_fd < 0)
            return from_fd;
        auto_close int fd =
            open_beneath(install->stage_fd, name, O_WRONLY | O_CREAT | O_EXCL, 0600);
        r = fd < 0 ? fd : fd_copy(from_fd, fd);
        if (r == 0)
            r = fchmod(fd, permissions) < 0 && errno != EPERM ? -errno
                                                              : flush_file(&install->flush, fd);
    }
    return r < 0 ? error_code(err, r, "write '%s' in the checkout", move->path) : 0;
}

static int stage_all(struct install *install, struct error *err)
{
    const struct journal *journal = install->journal;
    install->stage_fd = mkdir_beneath(install->checkout_fd, journal->stage, 0700);
    /* Hides the stage from git, and from the next sandbox, should we be killed. */
    int r = install->stage_fd < 0 ? install->stage_fd
                                  : file_write_at(install->stage_fd, ".gitignore", 0600, "*\n", 2);
    if (r < 0)
        return error_code(err, r, "write to the checkout");
    for (size_t i = 0; i < journal->moves.count; i++) {
        const struct change *move = &journal->moves.items[i];
        if (!move->after.mode)
            continue;
        struct stat old;
        bool replaces =
            stat_beneath(install->checkout_fd, move->path, &old) && S_ISREG(old.st_mode);
        struct stage_slot slot = stage_slot(i, "new");
        mode_t permissions = choose_permissions(install, move, replaces ? &old : NULL);
        if ((r = stage_content(install, move, slot.name, permissions, err)) < 0)
            return r;
        give_to_owner(install->stage_fd, slot.name, replaces ? &old : &install->top);
    }
    if ((r = flush_finish(&install->flush, install->stage_fd, "")) < 0 ||
        (r = file_write_at(install->stage_fd, STAGE_READY, 0600, "", 0)) < 0 ||
        (r = flush_finish(&(struct flush){ 0 }, install->stage_fd, "")) < 0)
        return error_code(err, r, "write to the checkout");
    return 0;
}

/* The check comes after the rename, so no edit can slip in between the two. */
static int move_old_aside(const struct install *install, int parent_fd, size_t index)
{
    const struct change *move = &install->journal->moves.items[index];
    struct stage_slot slot = stage_slot(index, "old");
    if (renameat(parent_fd, path_name(move->path), install->stage_fd, slot.name) < 0)
        return errno != ENOENT ? -errno : move->before.mode ? -ESTALE : 0;
    struct file_version moved;
    int r = worktree_read_version(install->review->hash, install->stage_fd, slot.name, &moved);
    if (r < 0 || !file_version_equal(&moved, &move->before))
        return r < 0 ? r : -ESTALE;
    auto_free char *leftover = NULL;
    if (!moved.mode && worktree_find_leftover(install->stage_fd, slot.name, NULL, &leftover) != 0)
        return -ESTALE;
    return 0;
}

static int make_move(struct install *install, size_t index)
{
    const struct changes *moves = &install->journal->moves;
    const struct change *move = &moves->items[index];
    auto_free char *parent = path_parent(move->path);
    auto_close int fd = open_beneath(install->checkout_fd, parent, O_RDONLY | O_DIRECTORY, 0);
    if (fd == -ENOENT) {
        mode_t mask = umask(install->review->user_umask);
        auto_close int made_fd = mkdir_beneath(install->checkout_fd, parent, 0777);
        umask(mask);
        fd = made_fd < 0 ? made_fd : open_beneath(made_fd, "", O_RDONLY | O_DIRECTORY, 0);
    }
    int r = fd < 0 ? fd : move_old_aside(install, fd, index);
    if (r < 0)
        return r;
    if (move->after.mode &&
        renameat(install->stage_fd, stage_slot(index, "new").name, fd, path_name(move->path)) < 0)
        return -errno;
    auto_free char *next = index + 1 < moves->count ? path_parent(move[1].path) : NULL;
    return next && strcmp(next, parent) == 0 ? 0 : flush_file(&install->flush, fd);
}

static int move_all(struct install *install, struct error *err)
{
    const struct journal *journal = install->journal;
    install->flush = (struct flush){ 0 };
    for (size_t i = 0; i < journal->moves.count; i++) {
        const char *path = journal->moves.items[i].path;
        int r = make_move(install, i);
        if (r == -ESTALE)
            return error_set(err, r, "'%s' changed in the checkout during the apply", path);
        if (r < 0)
            return error_code(err, r, "replace '%s' in the checkout", path);
    }
    for (size_t i = 0; i < journal->new_folders.count; i++) {
        const char *folder = journal->new_folders.items[i];
        auto_close int fd = open_beneath(install->checkout_fd, folder, O_PATH | O_DIRECTORY, 0);
        give_to_owner(fd, ".", &install->top);
    }
    int r = flush_finish(&install->flush, install->checkout_fd, "");
    return r < 0 ? error_code(err, r, "write to the checkout") : 0;
}

static int carry_out(struct review *review, int checkout_fd, const struct journal *journal,
                     struct error *err)
{
    struct install install = { review, journal, checkout_fd, -EBADF };
    if (fstat(checkout_fd, &install.top) < 0)
        return error_errno(err, "examine the checkout");
    record_ignore_interruptions();
    int r = stage_all(&install, err);
    if (r == 0)
        r = move_all(&install, err);
    fd_close(&install.stage_fd);
    if (r == 0 && renameat(review->fd, journal->draft, review->fd, LEDGER_FILE) < 0)
        r = error_errno(err, "record the apply in '%s'", review->path);
    /* The files that were replaced mustn't go before that rename is on the disk. */
    if (r == 0)
        fsync(review->fd);
    return r;
}

int install_merge(struct review *review, int checkout_fd, const struct merge *merge,
                  const struct ledger *ledger, struct error *err)
{
    struct digest random = digest_random(RANDOM_NAME_DIGITS);
    auto_journal struct journal journal = { .stage = xasprintf(".redil-apply-%s", random.hex),
                                            .draft = xasprintf("draft-%s.json", random.hex) };
    plan_moves(checkout_fd, merge, &journal);
    if (journal.moves.count == 0)
        return ledger_save(review, ledger, LEDGER_FILE, err);
    int r = ledger_save(review, ledger, journal.draft, err);
    if (r < 0 || (r = journal_save(review, &journal, err)) < 0) {
        unlinkat(review->fd, journal.draft, 0);
        return r;
    }
    r = carry_out(review, checkout_fd, &journal, err);
    struct error later = { 0 };
    if (journal_settle(review, checkout_fd, &later) < 0)
        review_notice(review, "%s; the next 'redil apply' tries that again", later.text);
    else if (r < 0)
        error_hint(err, "the checkout is as it was; put that right and apply again");
    return r;
}
