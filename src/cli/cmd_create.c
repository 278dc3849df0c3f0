#include <stdio.h>

#include "cli/commands.h"
#include "cli/creation.h"

int cmd_create(int argc, char **argv)
{
    auto_creation struct creation creation = { 0 };
    creation_init(&creation);
    bool as_json = false;
    const struct cli_option options[] = {
        { "json", NULL, "describe it as 'inspect' does", .flag = &as_json },
        { .more = creation.options },
    };
    const struct cli_syntax syntax = { "create [OPTIONS]",
                                       "Starts a sandbox that stays up, and prints its id.",
                                       options };
    auto_strv struct strv words = { 0 };
    int status = cli_parse(&syntax, argc, argv, &words);
    if (status != CLI_PROCEED)
        return status;
    struct error err = { 0 };
    auto_session struct cli_session session = { 0 };
    auto_json json_t *described = NULL;
    if (creation_perform(&creation, &session, &err) < 0 ||
        (as_json && redil_box_inspect(session.box, &described, &err) < 0))
        return cli_fail(&err);
    if (as_json)
        cli_print_json(described);
    else
        puts(redil_box_id(session.box));
    return 0;
}
