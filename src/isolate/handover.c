#include "isolate/handover.h"

#include <limits.h>
#include <string.h>
#include <sys/socket.h>

#include "base/buf.h"
#include "base/error.h"
#include "isolate/plan.h"
#include "isolate/sources.h"

enum {
    PACKET_MAX_BYTES = 16 * PATH_MAX
};

union fd_message {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int) * HANDOVER_FDS_MAX)];
};

struct contents {
    size_t entry_count;
    size_t source_count;
};

int packet_send(int socket_fd, const void *data, size_t len, const int *fds, size_t fd_count)
{
    if (len > PACKET_MAX_BYTES || fd_count > HANDOVER_FDS_MAX)
        return -EMSGSIZE;
    union fd_message control = { .bytes = { 0 } };
    struct msghdr message = { .msg_iov = &(struct iovec){ (void *)data, len }, .msg_iovlen = 1 };
    if (fd_count) {
        control.header = (struct cmsghdr){ .cmsg_len = CMSG_LEN(sizeof(int) * fd_count),
                                           .cmsg_level = SOL_SOCKET,
                                           .cmsg_type = SCM_RIGHTS };
        memcpy(CMSG_DATA(&control.header), fds, sizeof(int) * fd_count);
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(sizeof(int) * fd_count);
    }
    return sendmsg(socket_fd, &message, MSG_NOSIGNAL) < 0 ? -errno : 0;
}

int packet_receive(int socket_fd, void *data, size_t max_len, int **fds, size_t *fd_count)
{
    union fd_message control = { .bytes = { 0 } };
    struct msghdr message = { .msg_iov = &(struct iovec){ data, max_len },
                              .msg_iovlen = 1,
                              .msg_control = &control,
                              .msg_controllen = sizeof(control) };
    ssize_t len = recvmsg(socket_fd, &message, MSG_CMSG_CLOEXEC);
    if (len <= 0)
        return len < 0 ? -errno : -EPIPE;
    if (message.msg_flags & (MSG_TRUNC | MSG_CTRUNC))
        return -EMSGSIZE;
    size_t bytes = message.msg_controllen ? control.header.cmsg_len - CMSG_LEN(0) : 0;
    for (size_t at = 0; at < bytes; at += sizeof(int))
        memcpy(ARRAY_APPEND(*fds, *fd_count), CMSG_DATA(&control.header) + at, sizeof(int));
    return (int)len;
}

/* An entry goes as its struct, whose pointers say only whether a text follows, then the texts. */
static void add_text(struct buf *packet, const char *text)
{
    if (text)
        buf_add(packet, text, strlen(text) + 1);
}

static char *take_text(const char **at)
{
    char *text = xstrdup(*at);
    *at += strlen(text) + 1;
    return text;
}

static int send_entry(int socket_fd, const struct entry *entry, const struct source *source)
{
    auto_buf struct buf packet = { 0 };
    buf_add(&packet, entry, sizeof(*entry));
    add_text(&packet, entry->to);
    add_text(&packet, entry->from);
    add_text(&packet, entry->upper);
    add_text(&packet, entry->work);
    for (size_t i = 0; i < entry->lowers.count; i++)
        add_text(&packet, entry->lowers.items[i]);
    return packet_send(socket_fd, packet.data, packet.len, source->fds, source->count);
}

static void read_entry(const char *packet, struct entry *entry)
{
    memcpy(entry, packet, sizeof(*entry));
    const char *at = packet + sizeof(*entry);
    entry->to = take_text(&at);
    entry->from = entry->from ? take_text(&at) : NULL;
    entry->upper = entry->upper ? take_text(&at) : NULL;
    entry->work = entry->work ? take_text(&at) : NULL;
    size_t count = entry->lowers.count;
    entry->lowers = (struct strv){ 0 };
    while (count--)
        strv_add_owned(&entry->lowers, take_text(&at));
}

int handover_send(int socket_fd, const struct plan *plan, const struct sources *sources,
                  struct error *err)
{
    struct contents contents = { plan->entry_count, sources->count };
    int r = packet_send(socket_fd, &contents, sizeof(contents), NULL, 0);
    for (size_t i = 0; r == 0 && i < plan->entry_count; i++)
        r = send_entry(socket_fd, &plan->entries[i],
                       sources->count ? &sources->items[i] : &(struct source){ 0 });
    return r == 0 || r == -EPIPE || r == -ECONNRESET
               ? 0
               : error_code(err, r, "pass the list of mounts to the sandbox");
}

int handover_receive(int socket_fd, struct plan *plan, struct sources *sources, struct error *err)
{
    struct contents contents = { 0 };
    struct source none = { 0 };
    int r = packet_receive(socket_fd, &contents, sizeof(contents), &none.fds, &none.count);
    if (contents.source_count)
        *sources = (struct sources){ xcalloc(contents.source_count, sizeof(struct source)),
                                     contents.source_count, contents.source_count };
    char packet[PACKET_MAX_BYTES];
    for (size_t i = 0; r >= 0 && i < contents.entry_count; i++) {
        struct source *source = contents.source_count ? &sources->items[i] : &none;
        r = packet_receive(socket_fd, packet, sizeof(packet), &source->fds, &source->count);
        if (r >= 0)
            read_entry(packet, ARRAY_APPEND(plan->entries, plan->entry_count));
    }
    free(none.fds);
    return r < 0 ? error_code(err, r, "receive the list of mounts") : 0;
}
