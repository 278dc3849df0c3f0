/* `rm` and `purge`, which differ only in what they keep. */
#include <stdint.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/commands.h"

struct removal {
    bool purge, force, json;
    struct strv labels;
};

static int remove_one(struct redil *redil, const char *reference, const struct removal *removal,
                      json_t *done, struct error *err)
{
    struct redil_box *box = NULL;
    int r = redil_box_open(redil, reference, &box, err);
    /* What a newer redil wrote isn't damaged, and may hold things that this one can't release. */
    if (r < 0 && r != -EPROTONOSUPPORT && removal->purge && strcmp(reference, "last") != 0)
        r = redil_purge_damaged(redil, reference, err);
    else if (r == 0)
        r = redil_box_remove(box, removal->force, removal->purge, err);
    if (r == 0)
        json_array_append_new(done, json_pack("{s:o, s:s}", "id",
                                              json_text(box ? redil_box_id(box) : reference),
                                              "state", removal->purge ? "purged" : "removed"));
    if (r == 0 && !removal->json)
        cli_say(removal->purge ? "purged %s" : "removed %s; its log and patch stay until a purge",
                box ? redil_box_label(box) : reference);
    if (box)
        redil_box_free(box);
    return r;
}

static int list_labelled(struct redil *redil, const struct removal *removal, struct strv *ids,
                         struct error *err)
{
    auto_json json_t *boxes = NULL;
    int r = redil_list(redil, &removal->labels, &boxes, err);
    for (size_t i = 0; i < json_array_size(boxes); i++) {
        const json_t *box = json_array_get(boxes, i);
        if (removal->purge || strcmp(json_get_str(box, "state"), "removed") != 0)
            strv_add(ids, json_get_str(box, "id"));
    }
    if (r == 0 && ids->count == 0 && !removal->json)
        cli_say("no sandbox to remove has those labels");
    return r;
}

/* One that can't be removed doesn't stop the rest. */
static int remove_all(const struct removal *removal, struct strv *references)
{
    struct error err = { 0 };
    auto_session struct cli_session session = { 0 };
    if (cli_session_open(&session, NULL, &err) < 0 ||
        (removal->labels.count && list_labelled(session.redil, removal, references, &err) < 0))
        return cli_fail(&err);
    auto_json json_t *done = json_array();
    int status = 0;
    for (size_t i = 0; i < references->count; i++)
        if (remove_one(session.redil, references->items[i], removal, done, &err) < 0)
            status = cli_fail(&err);
    if (removal->json)
        cli_print_json(done);
    return status;
}

static int parse_and_remove(bool purge, const char *usage, const char *about, int argc, char **argv)
{
    struct removal removal = { .purge = purge };
    const struct cli_option options[] = {
        { "force", NULL, "stop it first if it is running", .flag = &removal.force },
        { "label", "K=V", "every sandbox with this label (may be repeated)",
          .list = &removal.labels },
        { "json", NULL, "list what was destroyed as JSON", .flag = &removal.json },
        { 0 },
    };
    const struct cli_syntax syntax = { usage, about, options, 0, SIZE_MAX };
    auto_strv struct strv words = { 0 };
    int status = cli_parse(&syntax, argc, argv, &words);
    if (status == CLI_PROCEED && (words.count > 0) == (removal.labels.count > 0))
        status = cli_refuse("name sandboxes or give --label, but not both: redil %s", usage);
    if (status == CLI_PROCEED)
        status = remove_all(&removal, &words);
    strv_done(&removal.labels);
    return status;
}

int cmd_rm(int argc, char **argv)
{
    return parse_and_remove(false, "rm [OPTIONS] (BOX... | --label K=V)",
                            "Destroy a sandbox's processes and files. Its log and patch stay, so "
                            "diff and apply still work.",
                            argc, argv);
}

int cmd_purge(int argc, char **argv)
{
    return parse_and_remove(true, "purge [OPTIONS] (BOX... | --label K=V)",
                            "Destroy a sandbox and its evidence: log, output and patch.", argc,
                            argv);
}
