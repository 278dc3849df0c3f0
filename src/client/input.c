#include "client/input.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <termios.h>

#include "base/cleanup.h"
#include "wire/messages.h"

static enum input_kind classify(struct input *input, bool owns_terminal)
{
    struct stat st;
    if (fstat(input->fd, &st) < 0)
        return INPUT_OTHER;
    if (S_ISREG(st.st_mode) && lseek(input->fd, 0, SEEK_CUR) >= 0)
        return INPUT_FILE;
    if (S_ISFIFO(st.st_mode) && pipe2(input->spy_fds, O_CLOEXEC) == 0)
        return INPUT_PIPE;
    if (S_ISSOCK(st.st_mode))
        return INPUT_SOCKET;
    return !owns_terminal && isatty(input->fd) ? INPUT_SHARED_TERMINAL : INPUT_OTHER;
}

void input_init(struct input *input, int fd, bool owns_terminal)
{
    *input = (struct input){ .fd = fd, .spy_fds = { -EBADF, -EBADF } };
    input->kind = classify(input, owns_terminal);
}

void input_done(struct input *input)
{
    fd_close(&input->spy_fds[0]);
    fd_close(&input->spy_fds[1]);
}

/* In the background a read would stop us; and a terminal that isn't in line mode belongs to
 * another program of the pipeline, such as a pager. */
bool input_must_wait(const struct input *input)
{
    if (input->fd < 0 || input->kind != INPUT_SHARED_TERMINAL)
        return false;
    struct termios modes;
    pid_t foreground = tcgetpgrp(input->fd);
    return (foreground > 0 && foreground != getpgrp()) ||
           (tcgetattr(input->fd, &modes) == 0 && !(modes.c_lflag & ICANON));
}

static ssize_t look(struct input *input, char *data, size_t len)
{
    switch (input->kind) {
    case INPUT_FILE:
        return pread(input->fd, data, len, lseek(input->fd, 0, SEEK_CUR));
    case INPUT_PIPE: {
        ssize_t copied = tee(input->fd, input->spy_fds[1], len, SPLICE_F_NONBLOCK);
        return copied <= 0 ? copied : read(input->spy_fds[0], data, (size_t)copied);
    }
    case INPUT_SOCKET:
        return recv(input->fd, data, len, MSG_PEEK | MSG_DONTWAIT);
    default:
        return read(input->fd, data, len);
    }
}

ssize_t input_fetch(struct input *input, char *data, size_t len)
{
    if (input_must_wait(input))
        return -EAGAIN;
    ssize_t got = look(input, data, len);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return -EAGAIN;
    if (got <= 0) {
        input->fd = -EBADF;
        return 0;
    }
    input->unconfirmed += (size_t)got;
    return got;
}

void input_confirm(struct input *input, size_t len)
{
    len = MIN_OF(len, input->unconfirmed);
    input->unconfirmed -= len;
    if (input->kind == INPUT_FILE)
        lseek(input->fd, (off_t)len, SEEK_CUR);
    if (input->kind != INPUT_PIPE && input->kind != INPUT_SOCKET)
        return;
    char spent[STREAM_CHUNK_BYTES];
    /* Another reader of the same pipe may have taken them meanwhile. */
    while (len > 0 && poll(&(struct pollfd){ input->fd, POLLIN, 0 }, 1, 0) != 0) {
        ssize_t got = read(input->fd, spent, MIN_OF(len, sizeof(spent)));
        if (got == 0 || (got < 0 && errno != EINTR))
            return;
        len -= got < 0 ? 0 : (size_t)got;
    }
}
