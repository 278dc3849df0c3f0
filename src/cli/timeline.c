#include "cli/timeline.h"

#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "base/units.h"

#define INDENT "\n                   "

enum {
    TAIL_LINES = 8
};

static void add_field(struct buf *out, const char *before, const json_t *object, const char *key)
{
    const char *text = json_get_str(object, key);
    if (!*text)
        return;
    buf_add_str(out, before);
    text_add_escaped(out, text, strlen(text));
}

static void add_creation(struct buf *out, json_t *event)
{
    buf_add_str(out, "created");
    add_field(out, " on ", event, "workspace");
    const json_t *base = json_object_get(event, "base");
    add_field(out, " at ", base, "commit");
    if (json_get_bool(base, "dirty"))
        buf_add_str(out, " with local changes");
    add_field(out, INDENT "task: ", event, "task");
}

static void add_start(struct buf *out, json_t *event)
{
    auto_strv struct strv argv = { 0 };
    json_get_bytes_list(event, "argv", &argv);
    buf_add_str(out, json_get_bool(event, "test") ? "test $ " : "$ ");
    text_add_command(out, strv_array(&argv));
    add_field(out, INDENT "in ", event, "cwd");
}

static void add_tail(struct buf *out, const json_t *stream)
{
    auto_strv struct strv lines = { 0 };
    strv_split(&lines, json_get_str(stream, "tail"), "\r\n");
    for (size_t i = lines.count - MIN_OF(lines.count, TAIL_LINES); i < lines.count; i++) {
        buf_add_str(out, INDENT "| ");
        text_add_escaped(out, lines.items[i], strlen(lines.items[i]));
    }
}

static void add_end(struct buf *out, json_t *event)
{
    add_field(out, "", event, "outcome");
    buf_printf(out, ", status %d, after %s%s", (int)json_get_uint(event, "exit_code"),
               units_time_about(json_get_uint(event, "duration_ms")).text,
               json_get_bool(event, "truncated") ? "; its stored output is truncated" : "");
    add_field(out, INDENT, event, "message");
    add_tail(out, json_object_get(json_object_get(event, "output"), "stdout"));
    add_tail(out, json_object_get(json_object_get(event, "output"), "stderr"));
}

static void add_change(struct buf *out, json_t *event)
{
    add_field(out, "", event, "kind");
    add_field(out, " ", event, "path");
    add_field(out, ", by ", event, "by");
}

static void add_stop(struct buf *out, json_t *event)
{
    buf_add_str(out, "stopped");
    add_field(out, ": ", event, "reason");
}

static void add_restart(struct buf *out, json_t *event)
{
    (void)event;
    buf_add_str(out, "started");
}

static void add_other(struct buf *out, json_t *event)
{
    add_field(out, "", event, "type");
    static const char *const common[] = { "seq", "time", "type", "prev", "command" };
    for (size_t i = 0; i < ARRAY_LEN(common); i++)
        json_object_del(event, common[i]);
    for (void *at = json_object_iter(event); at; at = json_object_iter_next(event, at)) {
        auto_buf struct buf field = { 0 };
        buf_printf(&field, " %s=", json_object_iter_key(at));
        json_add_to_buf(&field, json_object_iter_value(at));
        text_add_escaped(out, field.data, field.len);
    }
}

void timeline_add(struct buf *out, const char *line, size_t len)
{
    static const struct {
        const char *type;
        void (*add)(struct buf *, json_t *);
    } kinds[] = {
        { "sandbox.create", add_creation }, { "sandbox.start", add_restart },
        { "sandbox.stop", add_stop },       { "command.start", add_start },
        { "command.end", add_end },         { "file.change", add_change },
    };
    auto_json json_t *event = json_loadb(line, len, 0, NULL);
    const char *time = strchr(json_get_str(event, "time"), 'T');
    if (!time) {
        buf_add_str(out, "(a damaged line; 'redil verify' says more)\n");
        return;
    }
    text_add_escaped(out, time + 1, strnlen(time + 1, strlen("00:00:00.000")));
    uint64_t number = json_get_uint(event, "command");
    auto_free char *mark = number ? xasprintf("#%ju", (uintmax_t)number) : xstrdup("");
    buf_printf(out, "  %-4s ", mark);
    size_t kind = 0;
    while (kind < ARRAY_LEN(kinds) && strcmp(kinds[kind].type, json_get_str(event, "type")) != 0)
        kind++;
    (kind < ARRAY_LEN(kinds) ? kinds[kind].add : add_other)(out, event);
    buf_add_char(out, '\n');
}
