#include <string.h>
#include <sys/mman.h>

#include "base/lines.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/commands.h"

static const char *choose_color(const char *line, bool *in_header)
{
    if (text_starts_with(line, "diff --git ") || text_starts_with(line, "@@"))
        *in_header = line[0] == 'd';
    if (*in_header)
        return "1";
    return line[0] == '+' ? "32" : line[0] == '-' ? "31" : line[0] == '@' ? "36" : NULL;
}

/* A terminal would obey the agent's control characters, and could hide a line from the reader. */
static void print_for_terminal(FILE *text, bool colored)
{
    auto_free char *line = NULL;
    size_t capacity = 0;
    bool in_header = false;
    bool in_binary = false;
    for (ssize_t got; (got = getline(&line, &capacity, text)) > 0;) {
        in_binary = in_binary && !text_starts_with(line, "diff --git ");
        if (in_binary)
            continue;
        in_binary = strcmp(line, "GIT binary patch\n") == 0;
        size_t len = (size_t)got - (line[got - 1] == '\n');
        auto_buf struct buf shown = { 0 };
        for (size_t at = 0; at < len; at++) {
            const char *tab = memchr(line + at, '\t', len - at);
            size_t end = tab ? (size_t)(tab - line) : len;
            text_add_escaped(&shown, line + at, end - at);
            buf_add_str(&shown, tab ? "\t" : "");
            at = end;
        }
        buf_add_str(&shown, in_binary ? " (left out on a terminal)" : "");
        const char *color = colored ? choose_color(line, &in_header) : NULL;
        if (color)
            printf("\033[%sm%s\033[m\n", color, buf_str(&shown));
        else
            puts(buf_str(&shown));
    }
}

static int diff_to_terminal(struct redil_box *box, struct redil_diff *diff, json_t **ret_report,
                            struct error *err)
{
    auto_close int fd = diff->output_fd = memfd_create("diff", MFD_CLOEXEC);
    int r = fd < 0 ? error_errno(err, "make room for the patch")
                   : redil_box_diff(box, diff, ret_report, err);
    if (r < 0)
        return r;
    auto_stream FILE *text = stream_from_start(fd);
    if (!text)
        return error_errno(err, "read the patch");
    print_for_terminal(text, diff->format == REDIL_DIFF_PATCH && cli_wants_color(STDOUT_FILENO));
    size_t ignored = json_array_size(json_object_get(*ret_report, "ignored"));
    if (ignored)
        cli_say("%zu ignored path%s left out; --json lists them", ignored, text_plural(ignored));
    return 0;
}

int cmd_diff(int argc, char **argv)
{
    bool stat = false;
    bool name_status = false;
    bool json = false;
    struct redil_diff diff = { .output_fd = STDOUT_FILENO };
    const struct cli_option options[] = {
        { "stat", NULL, "count the changed lines of each file", .flag = &stat },
        { "name-status", NULL, "list the files, and what happened to each", .flag = &name_status },
        { "unapplied", NULL, "compare with the last apply, not the base", .flag = &diff.unapplied },
        { "json", NULL, "list the changed and the ignored files as JSON", .flag = &json },
        { 0 },
    };
    const struct cli_syntax syntax = {
        "diff [OPTIONS] BOX", "Print what changed in a sandbox's workspace, as a git patch.",
        options, 1, 1
    };
    auto_strv struct strv words = { 0 };
    int status = cli_parse(&syntax, argc, argv, &words);
    if (status != CLI_PROCEED)
        return status;
    if (stat && name_status)
        return cli_refuse("--stat and --name-status don't go together; keep one");
    diff.format = json          ? REDIL_DIFF_LIST
                  : stat        ? REDIL_DIFF_STAT
                  : name_status ? REDIL_DIFF_NAME_STATUS
                                : REDIL_DIFF_PATCH;
    struct error err = { 0 };
    auto_session struct cli_session session = { 0 };
    auto_json json_t *report = NULL;
    if (cli_session_open(&session, words.items[0], &err) < 0)
        return cli_fail(&err);
    int r = !json && isatty(STDOUT_FILENO) ? diff_to_terminal(session.box, &diff, &report, &err)
                                           : redil_box_diff(session.box, &diff, &report, &err);
    if (r < 0)
        return cli_fail(&err);
    if (json)
        cli_print_json(report);
    return 0;
}
