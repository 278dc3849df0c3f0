/* redil trust: accept the checkout's redil.yaml as it is now. */
#include <stdio.h>

#include "base/text.h"
#include "cli/cli.h"
#include "cli/commands.h"
#include "policy/policy.h"
#include "store/checkout.h"
#include "store/store.h"

/* Escaped, so that the file can't hide a line from the person who accepts it. */
static void print_lines(const char *text)
{
    auto_strv struct strv lines = { 0 };
    strv_split(&lines, text, "\r\n");
    for (size_t i = 0; i < lines.count; i++) {
        auto_free char *escaped = text_escape(lines.items[i]);
        puts(escaped);
    }
}

int cmd_trust(int argc, char **argv)
{
    bool as_json = false;
    const char *workspace = NULL;
    const struct cli_option options[] = {
        { "workspace", "DIR", "the checkout; by default the one around the current folder",
          .value = &workspace },
        { "json", NULL, "print what was accepted as JSON", .flag = &as_json },
        { 0 },
    };
    const struct cli_syntax syntax = {
        "trust [OPTIONS]",
        "Accept the checkout's redil.yaml, and print what was accepted. Any later change to the\n"
        "file stops runs until it is accepted again.",
        options,
    };
    auto_strv struct strv words = { 0 };
    int status = cli_parse(&syntax, argc, argv, &words);
    if (status != CLI_PROCEED)
        return status;
    struct error err;
    auto_free char *checkout = NULL;
    auto_cleanup(store_done) struct store store = STORE_EMPTY;
    auto_json json_t *report = NULL;
    if (checkout_around(workspace ? workspace : ".", &checkout, NULL, &err) < 0 ||
        store_open(&store, &err) < 0 || policy_trust(checkout, store.fd, &report, &err) < 0)
        return cli_fail(&err);
    if (as_json) {
        cli_print_json(report);
        return 0;
    }
    print_lines(json_get_str(report, "text"));
    cli_say("trusted %s (SHA-256 %.12s) until it changes", json_get_str(report, "file"),
            json_get_str(report, "sha256"));
    return 0;
}
