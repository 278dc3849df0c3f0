#include "policy/document.h"

#include <stdint.h>
#include <string.h>
#include <yaml.h>

#include "base/error.h"
#include "base/text.h"

#define QUOTE_HINT "put a value that starts with one of * & ! @ % ` in quotes, as in \"*.pem\""

struct reader {
    yaml_parser_t parser;
    yaml_event_t event;
    const char *file;
    struct buf text;
    struct buf key; /* the dotted path of what is being read */
    size_t node_count;
};

static void reader_done(struct reader *reader)
{
    yaml_event_delete(&reader->event);
    yaml_parser_delete(&reader->parser);
    buf_done(&reader->text);
    buf_done(&reader->key);
}

void node_done(struct node *node)
{
    for (size_t i = 0; i < node->count; i++)
        node_done(&node->children[i]);
    free(node->children);
    free(node->key);
    free(node->text);
    *node = (struct node){ 0 };
}

int document_decode(const char *file, const struct buf *bytes, struct buf *out, struct error *err)
{
    const char *data = buf_str(bytes);
    if (!text_starts_with(data, "\xff\xfe") && !text_starts_with(data, "\xfe\xff")) {
        size_t mark = text_starts_with(data, "\xef\xbb\xbf") ? 3 : 0;
        buf_add(out, data + mark, bytes->len - mark);
        return 0;
    }
    if (text_add_utf16(out, data, bytes->len))
        return 0;
    int r = error_set(err, EINVAL, "%s: starts as UTF-16 text but can't be read as such", file);
    error_hint(err, "save it as UTF-8");
    return r;
}

static int refuse(const struct reader *reader, size_t line, const char *cause, const char *hint,
                  struct error *err)
{
    int r = error_set(err, EINVAL, "%s:%zu: %.200s%s%s", reader->file, line, buf_str(&reader->key),
                      reader->key.len ? ": " : "", cause);
    error_hint(err, "%s", hint);
    return r;
}

static unsigned event_line(const struct reader *reader)
{
    return (unsigned)reader->event.start_mark.line + 1;
}

static size_t line_at(const struct buf *text, size_t offset)
{
    size_t line = 1;
    for (size_t i = 0; i < MIN_OF(offset, text->len); i++)
        line += text->data[i] == '\n';
    return line;
}

static char *copy_line(const struct buf *text, size_t line)
{
    const char *start = buf_str(text);
    for (; line > 1 && strchr(start, '\n'); line--)
        start = strchr(start, '\n') + 1;
    return xstrndup(start, strcspn(start, "\n"));
}

static bool is_smart_quote(const char *text)
{
    static const char *const quotes[] = { "\u2018", "\u2019", "\u201c", "\u201d", "\u201e" };
    for (size_t i = 0; i < ARRAY_LEN(quotes); i++)
        if (text_starts_with(text, quotes[i]))
            return true;
    return false;
}

static int refuse_smart_quote(const struct reader *reader, size_t line, struct error *err)
{
    return refuse(reader, line, "a smart quote (\u201c \u201d \u2018 \u2019) doesn't quote in YAML",
                  "retype it as a straight quote", err);
}

static int refuse_hard_space(const struct reader *reader, size_t line, struct error *err)
{
    return refuse(reader, line, "a non-breaking space is not a space in YAML",
                  "retype the line's spaces", err);
}

/* libyaml names the rule that broke; people need the slip that broke it. */
static int refuse_syntax(const struct reader *reader, struct error *err)
{
    const yaml_parser_t *parser = &reader->parser;
    const char *problem = parser->problem ? parser->problem : "out of memory";
    if (parser->error == YAML_READER_ERROR) {
        auto_free char *cause = xasprintf("not UTF-8 text (%s)", problem);
        return refuse(reader, line_at(&reader->text, parser->problem_offset), cause,
                      "save the file as UTF-8", err);
    }
    size_t line = parser->problem_mark.line + 1;
    auto_free char *text = copy_line(&reader->text, line);
    if (text[strspn(text, " -")] == '\t')
        return refuse(reader, line, "a tab can't indent YAML", "indent with spaces", err);
    if (strstr(text, "\u00a0"))
        return refuse_hard_space(reader, line, err);
    for (const char *c = text; *c; c++)
        if (is_smart_quote(c))
            return refuse_smart_quote(reader, line, err);

    const char *context = parser->context ? parser->context : "";
    const char *hint = "check the indentation, and put a value that holds ': ' in quotes";
    if (strstr(context, "flow") || strstr(context, "quoted")) {
        line = parser->context_mark.line + 1;
        hint = "look for a missing quote, bracket or comma, or the end of a file cut short";
    } else if (strstr(context, "simple key")) {
        line = parser->context_mark.line + 1;
        hint = "write each setting as 'key: value'";
    } else if (strstr(context, "alias") || strstr(context, "anchor") || strstr(context, "tag") ||
               strstr(context, "next token")) {
        hint = QUOTE_HINT;
    }
    auto_free char *cause =
        xasprintf("not valid YAML: %s%s%s", problem, *context ? " " : "", context);
    /* What is left open is noticed past the last line. */
    return refuse(reader, MIN_OF(line, line_at(&reader->text, reader->text.len - 1)), cause, hint,
                  err);
}

static bool is_decorated(const yaml_event_t *event)
{
    switch (event->type) {
    case YAML_SCALAR_EVENT:
        return event->data.scalar.anchor || event->data.scalar.tag;
    case YAML_SEQUENCE_START_EVENT:
        return event->data.sequence_start.anchor || event->data.sequence_start.tag;
    case YAML_MAPPING_START_EVENT:
        return event->data.mapping_start.anchor || event->data.mapping_start.tag;
    default:
        return event->type == YAML_ALIAS_EVENT;
    }
}

static int advance(struct reader *reader, struct error *err)
{
    yaml_event_delete(&reader->event);
    if (!yaml_parser_parse(&reader->parser, &reader->event))
        return refuse_syntax(reader, err);
    if (is_decorated(&reader->event))
        return refuse(reader, event_line(reader),
                      "anchors (&), aliases (*) and tags (!) are not allowed", QUOTE_HINT, err);
    return 0;
}

/* Leaves *ret_text NULL for YAML's null, unless it is a key. */
static int read_scalar(const struct reader *reader, bool is_key, char **ret_text, struct error *err)
{
    const char *text = (const char *)reader->event.data.scalar.value;
    size_t len = reader->event.data.scalar.length;
    if (strlen(text) != len)
        return refuse(reader, event_line(reader), "a NUL byte is not allowed", "remove it", err);
    if (reader->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE) {
        if (is_smart_quote(text))
            return refuse_smart_quote(reader, event_line(reader), err);
        if (strstr(text, "\u00a0"))
            return refuse_hard_space(reader, event_line(reader), err);
        if (!is_key && (!*text || strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0))
            return 0;
    }
    *ret_text = xstrdup(text);
    return 0;
}

/* Starts on the key's event and ends on the first of its value. */
static int read_key(struct reader *reader, const struct node *map, struct node *member,
                    struct error *err)
{
    if (reader->event.type != YAML_SCALAR_EVENT)
        return refuse(reader, member->line, "a list or map can't be a key",
                      "put a value that starts with { or [ in quotes", err);
    int r = read_scalar(reader, true, &member->key, err);
    if (r < 0)
        return r;
    buf_printf(&reader->key, "%s%s", reader->key.len ? "." : "", member->key);
    for (const struct node *other = map->children; other < member; other++) {
        if (strcmp(other->key, member->key) == 0) {
            auto_free char *cause = xasprintf("repeated key, first set on line %u", other->line);
            return refuse(reader, member->line, cause, "merge the two, or remove one", err);
        }
    }
    return advance(reader, err);
}

/* Starts on the node's first event and ends on its last. */
static int read_node(struct reader *reader, struct node *node, unsigned depth, struct error *err)
{
    if (depth > DOCUMENT_MAX_DEPTH)
        return refuse(reader, node->line, "nested too deeply", "no setting nests this far", err);
    if (++reader->node_count > DOCUMENT_MAX_NODES)
        return refuse(reader, node->line, "too many values",
                      "use patterns in place of long lists of names", err);
    if (reader->event.type == YAML_SCALAR_EVENT) {
        int r = read_scalar(reader, false, &node->text, err);
        node->kind = node->text ? NODE_TEXT : NODE_EMPTY;
        return r;
    }
    node->kind = reader->event.type == YAML_MAPPING_START_EVENT ? NODE_MAP : NODE_LIST;
    for (size_t key_len = reader->key.len;;) {
        int r = advance(reader, err);
        if (r < 0 || reader->event.type == YAML_MAPPING_END_EVENT ||
            reader->event.type == YAML_SEQUENCE_END_EVENT)
            return r;
        buf_truncate(&reader->key, key_len);
        struct node *child = ARRAY_APPEND(node->children, node->count);
        child->line = event_line(reader);
        if (node->kind == NODE_MAP && (r = read_key(reader, node, child, err)) < 0)
            return r;
        if ((r = read_node(reader, child, depth + 1, err)) < 0)
            return r;
    }
}

int document_parse(const char *file, const struct buf *bytes, struct node *root, struct error *err)
{
    auto_cleanup(reader_done) struct reader reader = { .file = file };
    int r = document_decode(file, bytes, &reader.text, err);
    if (r < 0)
        return r;
    if (!yaml_parser_initialize(&reader.parser))
        return error_code(err, ENOMEM, "read %s", file);
    yaml_parser_set_encoding(&reader.parser, YAML_UTF8_ENCODING);
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)buf_str(&reader.text),
                                 reader.text.len);
    while ((r = advance(&reader, err)) == 0 && reader.event.type != YAML_STREAM_END_EVENT) {
        if (reader.event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        buf_truncate(&reader.key, 0);
        if (root->line)
            return refuse(&reader, event_line(&reader), "a second YAML document starts here",
                          "a policy is one document: remove the '---'", err);
        if ((r = advance(&reader, err)) < 0)
            return r;
        root->line = event_line(&reader);
        if ((r = read_node(&reader, root, 0, err)) < 0)
            return r;
    }
    return r;
}
