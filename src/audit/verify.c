#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "audit/chain.h"
#include "audit/output.h"
#include "base/error.h"
#include "base/io.h"

struct check {
    int dir_fd;
    struct audit_head reached;
    const char *problem;
    uint64_t line;
};

static int check_line(const char *line, size_t len, void *context)
{
    struct check *check = context;
    auto_json json_t *event = NULL;
    check->line++;
    check->problem = chain_follow(&check->reached, line, len, &event);
    if (strcmp(json_get_str(event, "type"), "log.damaged") == 0)
        check->problem = "the log was found damaged before this event";
    for (int stream = 0; stream < 2; stream++) {
        const json_t *described =
            json_object_get(json_object_get(event, "output"), output_names[stream]);
        if (described &&
            !output_matches(check->dir_fd, json_get_uint(event, "command"), stream, described))
            check->problem = "the stored output that it names was changed or removed";
    }
    return check->problem ? -EBADMSG : 0;
}

static void check_end(struct check *check, const struct audit_head *head, uint64_t size)
{
    const struct audit_head *reached = &check->reached;
    if (!head) {
        check->problem = AUDIT_HEAD ", which names the last line, is missing or damaged";
    } else if (reached->bytes < size || reached->seq < head->seq) {
        check->line++;
        check->problem = "the log was cut short here";
    } else if (reached->seq > head->seq) {
        check->line = head->seq + 1;
        check->problem = "it comes after the last event that was recorded";
    } else if (strcmp(reached->hash.hex, head->hash.hex) != 0) {
        check->problem = "it is not the last line as that was written";
    }
}

int audit_verify(int dir_fd, json_t **ret_verdict, struct error *err)
{
    auto_close int fd = openat(dir_fd, AUDIT_EVENTS, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno != ENOENT)
        return error_errno(err, "open the log");
    auto_close int head_fd = openat(dir_fd, AUDIT_HEAD, O_RDONLY | O_CLOEXEC);
    fd_lock(head_fd, LOCK_SH);
    struct stat st;
    uint64_t size = fd >= 0 && fstat(fd, &st) == 0 ? (uint64_t)st.st_size : 0;
    struct audit_head head;
    int loaded = head_fd < 0 ? -EBADMSG : chain_load_head(head_fd, &head, err);
    fd_close(&head_fd);
    if (loaded < 0 && loaded != -EBADMSG)
        return loaded;
    struct check check = { .dir_fd = dir_fd, .reached = chain_start() };
    int r = audit_read(fd, &(uint64_t){ 0 }, size, check_line, &check);
    if (r < 0 && !check.problem)
        return error_code(err, r, "read the log");
    if (!check.problem)
        check_end(&check, loaded == 0 ? &head : NULL, size);
    json_t *verdict = json_pack("{s:b}", "ok", !check.problem);
    json_set_uint(verdict, "events", check.reached.seq);
    json_set_text(verdict, "head", check.reached.hash.hex);
    if (check.problem) {
        json_set_uint(verdict, "line", check.line);
        json_set_text(verdict, "problem", check.problem);
    }
    *ret_verdict = verdict;
    return 0;
}
