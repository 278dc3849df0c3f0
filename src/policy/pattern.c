/* Path patterns. One that silently matches nothing would leave a secret in view, so whatever
 * looks like another tool's syntax is refused. */
#include <ctype.h>
#include <string.h>

#include "base/error.h"
#include "base/glob.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/values.h"

struct flaw {
    const char *cause; /* NULL: none */
    const char *hint;
};

static struct flaw component_flaw(const char *text)
{
    if (strcmp(text, "..") == 0)
        return (struct flaw){ "has '..'", "a pattern names files inside the workspace" };
    if (strcmp(text, ".git") == 0)
        return (struct flaw){ "names git's own folder, which is no part of the workspace",
                              "'history: none' keeps the repository's past out of the sandbox" };
    for (const char *c = text; *c; c++) {
        if (*c == '\\' && (!c[1] || isalnum((unsigned char)c[1])))
            return (struct flaw){ "has a backslash that quotes nothing",
                                  "separate folders with '/'" };
        if (*c == '[' && (!c[1] || !strchr(c + 2, ']')))
            return (struct flaw){ "has a '[' that is never closed", "write \\[ for the character" };
        if (*c == '{' && strchr(c, ','))
            return (struct flaw){ "has braces, which are not expanded",
                                  "list each pattern by itself, or write \\{ for the character" };
        c += *c == '\\';
    }
    return (struct flaw){ 0 };
}

static struct flaw pattern_flaw(const char *text, const char *checkout)
{
    if (*text == '!')
        return (struct flaw){ "starts with '!', but patterns can't be negated",
                              "list only what is meant, or write \\! for the character" };
    if (path_beneath(text, "~") || (checkout && checkout[1] && path_beneath(text, checkout)))
        return (struct flaw){ "is a path on the host", "write it from the workspace's top" };
    if (*text && (isspace((unsigned char)*text) || isspace((unsigned char)strchr(text, 0)[-1])))
        return (struct flaw){ "starts or ends with white space",
                              "remove it, or write [ ] for a space that is part of the name" };
    auto_strv struct strv components = { 0 };
    strv_split(&components, text, "/");
    bool names_something = false;
    for (size_t i = 0; i < components.count; i++) {
        struct flaw flaw = component_flaw(components.items[i]);
        if (flaw.cause)
            return flaw;
        names_something |= strcmp(components.items[i], ".") != 0;
    }
    if (!names_something)
        return (struct flaw){ "names no file", "write \"**\" for everything" };
    return (struct flaw){ 0 };
}

int value_read_anchored_pattern(const struct key *key, const struct node *node,
                                const struct origin *origin, struct entry *entry, struct error *err)
{
    (void)key;
    struct flaw flaw = pattern_flaw(node->text, origin->checkout);
    if (flaw.cause) {
        int r = error_set(err, EINVAL, "the pattern '%.200s' %s", node->text, flaw.cause);
        error_hint(err, "%s", flaw.hint);
        return r;
    }
    entry->text = path_normalize(node->text + strspn(node->text, "/"));
    return 0;
}

int value_read_ignore_pattern(const struct key *key, const struct node *node,
                              const struct origin *origin, struct entry *entry, struct error *err)
{
    int r = value_read_anchored_pattern(key, node, origin, entry, err);
    if (r < 0)
        return r;
    const char *slash = strchrnul(node->text, '/');
    if (!slash[strspn(slash, "/")] && strcmp(entry->text, "**") != 0) {
        auto_free char *name = entry->text;
        entry->text = xasprintf("**/%s", name);
    }
    return 0;
}

bool value_pattern_within(struct entry *entry, const struct entry *allowed)
{
    const char *pattern = entry->text;
    if (strcmp(allowed->text, "**") == 0 || path_beneath(pattern, allowed->text))
        return true;
    if (strcmp(path_name(allowed->text), "**") == 0) {
        auto_free char *folder = path_parent(allowed->text);
        const char *rest = path_beneath(pattern, folder);
        if (rest && *rest)
            return true;
    }
    /* All that a pattern covers lies beneath its leading components that have no wildcard. */
    auto_free char *fixed = xstrdup(pattern);
    while (strpbrk(fixed, "*?[\\")) {
        auto_free char *longer = fixed;
        fixed = path_parent(longer);
    }
    return *fixed && glob_covers(allowed->text, fixed);
}
