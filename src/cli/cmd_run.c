#include <string.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/creation.h"
#include "cli/results.h"

/* After Ctrl-C, a limit or a command that never began, nobody wants to wait for the tests. */
static bool deserves_tests(const json_t *result)
{
    return strcmp(json_get_str(result, "outcome"), "exited") == 0 &&
           !json_get_bool(result, "interrupted") && !json_object_get(result, "started");
}

static void summarize(struct redil_box *box, const json_t *tests, size_t failed)
{
    const json_t *changes = redil_box_changes(box);
    static const char *const kinds[] = { "added", "modified", "deleted" };
    auto_buf struct buf detail = { 0 };
    size_t total = 0;
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++) {
        size_t count = json_get_uint(changes, kinds[i]);
        if (count)
            buf_printf(&detail, "%s%zu %s", total ? ", " : "", count, kinds[i]);
        total += count;
    }
    auto_buf struct buf line = { 0 };
    if (total)
        buf_printf(&line, "%zu file%s changed (%s)", total, text_plural(total), detail.data);
    else if (changes)
        buf_add_str(&line, "no file changed");
    auto_free char *verdict = results_count_tests(json_array_size(tests), failed);
    if (json_array_size(tests))
        buf_printf(&line, "%s%s", line.len ? "; " : "", verdict);
    const char *label = redil_box_label(box);
    if (line.len)
        cli_say("sandbox %s: %s", label, line.data);
    if (total)
        cli_say("next: 'redil diff %s' to look, 'redil apply %s' to take it", label, label);
}

static int add_trees(struct redil_box *box, json_t *result, struct error *err)
{
    auto_json json_t *described = NULL;
    int r = redil_box_inspect(box, &described, err);
    if (r < 0)
        return r;
    json_t *final = json_object_get(redil_box_changes(box), "tree");
    json_object_set(result, "base_tree",
                    json_object_get(json_object_get(described, "base"), "tree"));
    json_object_set(result, "final_tree", final ? final : json_null());
    json_object_set(result, "changes", (json_t *)redil_box_changes(box));
    return 0;
}

static int run(struct redil_box *box, const struct redil_command *command, bool remove)
{
    struct error err = { 0 };
    auto_json json_t *result = NULL;
    if (redil_box_exec(box, command, &result, &err) < 0)
        return cli_fail(&err);
    int status = command->capture ? (int)json_get_uint(result, "exit_code")
                                  : results_conclude(result, false);
    auto_json json_t *tests = deserves_tests(result) ? NULL : json_array();
    struct redil_command how = { .capture = command->capture, .output_to_stderr = true };
    if ((!tests && redil_box_test(box, &how, &tests, &err) < 0) || redil_box_stop(box, &err) < 0 ||
        (command->capture && add_trees(box, result, &err) < 0))
        return cli_fail(&err);
    size_t failed = results_explain_tests(tests, command->capture);
    if (command->capture) {
        json_object_set(result, "tests", tests);
        cli_print_json(result);
    } else {
        summarize(box, tests, failed);
    }
    if (remove && redil_box_remove(box, true, false, &err) < 0)
        return cli_fail(&err);
    return status == 0 && failed ? STATUS_NO : status;
}

int cmd_run(int argc, char **argv)
{
    auto_creation struct creation creation = { .create.tied = true };
    creation_init(&creation);
    bool remove = false;
    struct redil_command command = { .in_caller_folder = true };
    const struct cli_option options[] = {
        { "rm", NULL, "destroy the workspace afterwards; the log and patch stay", .flag = &remove },
        { "json", NULL, "print one object instead of streaming", .flag = &command.capture },
        { .more = creation.options },
    };
    auto_strv struct strv words = { 0 };
    auto_strv struct strv line = { 0 };
    const struct cli_syntax syntax = {
        "run [OPTIONS] -- CMD...",
        "Creates a sandbox, runs the command and then the declared tests in it, and stops it.\n"
        "The workspace is kept for 'redil diff' and 'redil apply'.",
        options, .command = &line
    };
    int status = cli_parse(&syntax, argc, argv, &words);
    if (status != CLI_PROCEED)
        return status;
    if (line.count == 0)
        return cli_refuse("name the command to run, as in: redil run -- make test");
    command.argv = strv_array(&line);
    struct error err = { 0 };
    auto_session struct cli_session session = { 0 };
    if (creation_perform(&creation, &session, &err) < 0)
        return cli_fail(&err);
    return run(session.box, &command, remove);
}
