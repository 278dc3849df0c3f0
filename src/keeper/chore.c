#include "keeper/chore.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>

#include "base/io.h"
#include "base/spawn.h"

enum {
    READ_BYTES = 4000
};

__attribute__((noreturn)) static void perform(const struct keeper *keeper, chore_work *work,
                                              const void *context, int answer_fd)
{
    fd_close_others((int[]){ answer_fd, keeper->store.fd, keeper->box.fd }, 3);
    struct error err = { 0 };
    json_t *answer = json_object();
    if (work(keeper, context, answer, &err) < 0)
        json_object_set_new(answer, "error", json_from_error(&err));
    struct buf text = { 0 };
    json_add_to_buf(&text, answer);
    _exit(fd_write_all(answer_fd, text.data, text.len) < 0);
}

int chore_start(struct chore *chore, const struct keeper *keeper, chore_work *work,
                const void *context, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "make a pipe");
    auto_close int read_fd = ends[0];
    auto_close int write_fd = ends[1];
    pid_t parent = getpid();
    pid_t pid = fork();
    if (pid < 0)
        return error_errno(err, "start a helper process");
    if (pid == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
            _exit(STATUS_FAILED);
        perform(keeper, work, context, write_fd);
    }
    *chore = (struct chore){ .pid = pid, .fd = take_fd(&read_fd) };
    return 0;
}

bool chore_read(struct chore *chore)
{
    size_t want = MAX_OF(READ_BYTES, chore->answer.len);
    ssize_t got = read(chore->fd, buf_reserve(&chore->answer, want), want);
    buf_commit(&chore->answer, got < 0 ? 0 : (size_t)got);
    return got == 0 || (got < 0 && errno != EINTR);
}

void chore_cancel(struct chore *chore)
{
    if (!chore->pid)
        return;
    kill(chore->pid, SIGKILL);
    spawn_wait(chore->pid);
    fd_close(&chore->fd);
    buf_done(&chore->answer);
    chore->pid = 0;
}

int chore_finish(struct chore *chore, json_t **ret_answer, struct error *err)
{
    while (!chore_read(chore))
        continue;
    auto_json json_t *answer = NULL;
    int r = json_parse_object(buf_str(&chore->answer), chore->answer.len, &answer, err);
    chore_cancel(chore);
    if (r < 0)
        return error_set(err, EIO, "a helper process of the keeper ended without an answer");
    if (json_object_get(answer, "error"))
        return json_to_error(json_object_get(answer, "error"), err);
    *ret_answer = take_ptr(&answer);
    return 0;
}

int chore_run(const struct keeper *keeper, chore_work *work, const void *context, int client_fd,
              json_t **ret_answer, struct error *err)
{
    struct chore chore;
    int r = chore_start(&chore, keeper, work, context, err);
    if (r < 0)
        return r;
    struct pollfd fds[] = { { chore.fd, POLLIN, 0 }, { client_fd, POLLRDHUP, 0 } };
    while (poll(fds, ARRAY_LEN(fds), -1) < 0 && errno == EINTR)
        continue;
    if (!fds[1].revents)
        return chore_finish(&chore, ret_answer, err);
    chore_cancel(&chore);
    return error_set(err, ECANCELED, "the client left");
}
