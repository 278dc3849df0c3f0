/* input.h - our stdin, on its way to a command. Where the kernel allows, bytes are only looked at
 * until the command has really read them, so what it leaves is there for the next reader. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

enum input_kind {
    INPUT_FILE,
    INPUT_PIPE,
    INPUT_SOCKET,
    INPUT_SHARED_TERMINAL, /* one that we haven't taken over */
    INPUT_OTHER,
};

struct input {
    int fd; /* borrowed; negative once it has ended */
    enum input_kind kind;
    int spy_fds[2];
    size_t unconfirmed; /* sent, but not yet read by the command */
};

void input_init(struct input *input, int fd, bool owns_terminal);
void input_done(struct input *input);
/* Whether to leave a shared terminal alone for now. */
bool input_must_wait(const struct input *input);
/* The next bytes: 0 at the end, -EAGAIN if there are none yet. */
ssize_t input_fetch(struct input *input, char *data, size_t len);
void input_confirm(struct input *input, size_t len);
