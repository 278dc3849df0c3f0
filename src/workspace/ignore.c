#include "workspace/ignore.h"

#include <string.h>

#include "base/glob.h"
#include "base/path.h"
#include "base/text.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define WILDCARDS "*?[\\"

struct ignore_rule {
    const char *pattern;
    size_t head_len, tail_len, len; /* head and tail: the literal bytes at either end */
    bool negated, folders_only, anchored;
};

void ignore_add_text(struct buf *text, const char *data, size_t len)
{
    const char *end = data + len;
    if (len >= 3 && memcmp(data, BYTE_ORDER_MARK, 3) == 0)
        data += 3;
    while (data < end) {
        const char *newline = memchr(data, '\n', (size_t)(end - data));
        size_t line_len = (size_t)((newline ? newline : end) - data);
        size_t kept = strnlen(data, line_len - (line_len && data[line_len - 1] == '\r'));
        if (kept && *data != '#') {
            buf_add(text, data, kept);
            buf_add_char(text, '\n');
        }
        data = newline ? newline + 1 : end;
    }
}

static size_t len_without_trailing_spaces(const char *line)
{
    size_t len = 0;
    for (size_t i = 0; line[i]; i++) {
        bool quotes = line[i] == '\\' && line[i + 1];
        i += quotes;
        if (quotes || line[i] != ' ')
            len = i + 1;
    }
    return len;
}

/* A quoted slash is still a slash. */
static void unquote_slashes(char *pattern)
{
    for (char *c = pattern; (c = strchr(c, '\\')) && c[1];) {
        if (c[1] == '/')
            memmove(c, c + 1, strlen(c));
        else
            c += 2;
    }
}

static void add_rule(struct ignore *ignore, char *line)
{
    struct ignore_rule rule = { .negated = *line == '!' };
    line += rule.negated;
    size_t len = len_without_trailing_spaces(line);
    rule.folders_only = len && line[len - 1] == '/';
    len -= rule.folders_only;
    line[len] = '\0';
    rule.anchored = strchr(line, '/') != NULL;
    rule.pattern = line += *line == '/';
    unquote_slashes(line);
    rule.len = strlen(line);
    if (!rule.len || *line == '/' || line[rule.len - 1] == '/' || strstr(line, "//"))
        return;
    rule.head_len = strcspn(rule.pattern, WILDCARDS);
    while (rule.tail_len < rule.len &&
           !strchr(WILDCARDS "]/", rule.pattern[rule.len - rule.tail_len - 1]))
        rule.tail_len++;
    *ARRAY_APPEND(ignore->rules, ignore->count) = rule;
}

struct ignore ignore_parse(const struct ignore *outer, const char *folder, const char *text)
{
    struct ignore ignore = { outer && !outer->count ? outer->outer : outer,
                             *folder ? strlen(folder) + 1 : 0 };
    if (!*text)
        return ignore;
    char *rest = ignore.text = xstrdup(text);
    for (char *line; (line = strsep(&rest, "\n"));)
        add_rule(&ignore, line);
    return ignore;
}

void ignore_done(struct ignore *ignore)
{
    free(ignore->text);
    free(ignore->rules);
    *ignore = (struct ignore){ 0 };
}

static bool rule_matches(const struct ignore_rule *rule, const char *text, const char *end)
{
    size_t len = (size_t)(end - text);
    if (len < rule->head_len || len < rule->tail_len || (rule->head_len && *text != *rule->pattern))
        return false;
    if (rule->tail_len && end[-1] != rule->pattern[rule->len - 1])
        return false;
    return memcmp(text, rule->pattern, rule->head_len) == 0 && glob_match(rule->pattern, text);
}

bool ignore_matches(const struct ignore *ignore, const char *path, bool is_folder)
{
    const char *name = path_name(path);
    const char *end = name + strlen(name);
    for (; ignore; ignore = ignore->outer) {
        for (size_t i = ignore->count; i-- > 0;) {
            const struct ignore_rule *rule = &ignore->rules[i];
            if ((is_folder || !rule->folders_only) &&
                rule_matches(rule, rule->anchored ? path + ignore->prefix_len : name, end))
                return !rule->negated;
        }
    }
    return false;
}

static bool covers_all_beneath(const char *pattern, const char *folder)
{
    const char *last = path_name(pattern);
    if (last == pattern || last[strspn(last, "*")])
        return false;
    auto_free char *parent = path_parent(pattern);
    return glob_match(parent, folder);
}

bool path_is_hidden(const struct strv *hide, const char *path, bool is_folder)
{
    for (size_t i = 0; i < hide->count; i++)
        if (glob_covers(hide->items[i], path) ||
            (is_folder && covers_all_beneath(hide->items[i], path)))
            return true;
    return false;
}

/* Windows drops trailing dots and spaces, reads ":" as a stream and "\" as a separator. */
static bool spells(const char *name, const char *reserved)
{
    size_t len = strlen(reserved);
    return strncasecmp(name, reserved, len) == 0 &&
           strchr(":\\", name[len + strspn(name + len, ". ")]);
}

bool name_is_reserved(const char *name, bool is_link)
{
    if (text_starts_with(name, ".redil-"))
        return true;
    for (const char *part = name; part; part = strchr(part, '\\')) {
        part += *part == '\\';
        if (spells(part, ".git") || spells(part, "git~1"))
            return true;
        if (is_link && (spells(part, ".gitmodules") || strncasecmp(part, "gitmod~", 7) == 0 ||
                        strncasecmp(part, "gi7eba~", 7) == 0))
            return true;
    }
    return false;
}
