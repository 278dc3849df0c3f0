#include "base/text.h"
#include "cli/cli.h"
#include "cli/commands.h"
#include "cli/merge_report.h"

static void say_outcome(const json_t *report, const char *label)
{
    size_t count = json_array_size(json_object_get(report, "changes"));
    if (merge_report_say_conflicts(report) > 0)
        cli_say("nothing was synced; undo one side's change, or run 'redil apply --conflicts %s', "
                "resolve them in the checkout and sync again",
                label);
    else if (count)
        cli_say("brought %zu file%s into %s", count, text_plural(count), label);
    else
        cli_say("%s has everything that the checkout has", label);
}

int cmd_sync(int argc, char **argv)
{
    bool json = false;
    const struct cli_option options[] = { { "json", NULL, "report as JSON", .flag = &json },
                                          { 0 } };
    const struct cli_syntax syntax = {
        "sync [OPTIONS] BOX",
        "Merge the checkout's later changes into a sandbox, all or nothing, and make the "
        "checkout's\nstate its new base.",
        options, 1, 1
    };
    auto_session struct cli_session session = { 0 };
    int status = cli_parse_and_open(&syntax, argc, argv, &session);
    if (status != CLI_PROCEED)
        return status;
    struct error err = { 0 };
    auto_json json_t *report = NULL;
    if (redil_box_sync(session.box, &report, &err) < 0)
        return cli_fail(&err);
    if (json)
        cli_print_json(report);
    else
        say_outcome(report, redil_box_label(session.box));
    return json_get_bool(report, "ok") ? 0 : STATUS_NO;
}
