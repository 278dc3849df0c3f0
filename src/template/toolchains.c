#include "template/toolchains.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/buf.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"

#define SYSTEM_PATH "/usr/local/bin:/usr/bin:/bin"

void toolchains_done(struct toolchains *toolchains)
{
    strv_done(&toolchains->rules);
    strv_done(&toolchains->visible);
    strv_done(&toolchains->folders);
    strv_done(&toolchains->env);
}

static bool is_beneath_any(const char *path, const struct strv *folders)
{
    for (size_t i = 0; i < folders->count; i++)
        if (path_beneath(path, folders->items[i]))
            return true;
    return false;
}

/* A marker can turn up by chance, or be planted, in a folder that holds far more than tools. */
static bool is_too_wide(const struct toolchains *toolchains, const char *path)
{
    static const char *const in_home[] = { "", ".local", ".local/share", ".config", ".cargo" };
    for (size_t i = 0; i < ARRAY_LEN(in_home); i++) {
        auto_free char *private = path_join(toolchains->home, in_home[i]);
        if (path_beneath(private, path))
            return true;
    }
    static const char *const special[] = { "/etc", "/proc", "/sys", "/dev" };
    for (size_t i = 0; i < ARRAY_LEN(special); i++)
        if (path_beneath(path, special[i]))
            return true;
    auto_free char *repository = path_join(path, ".git");
    auto_free char *manager = path_join(path, "shims");
    return path_beneath(path, toolchains->store) || path_beneath("/tmp", path) ||
           path_beneath("/run", path) ||
           (access(repository, F_OK) == 0 && access(manager, F_OK) < 0);
}

/* Returns whether the path, which has no links, is now inside. */
static bool show(struct toolchains *toolchains, const char *path)
{
    if (is_beneath_any(path, &toolchains->visible) || is_beneath_any(path, &toolchains->folders))
        return true;
    if (is_too_wide(toolchains, path))
        return false;
    strv_add(&toolchains->folders, path);
    return true;
}

static void apply_item(struct toolchains *toolchains, const char *folder, const char *item)
{
    const char *equals = strchr(item, '=');
    auto_free char *name = equals ? xstrndup(item, strcspn(item, "?=")) : NULL;
    const char *given = equals && equals[-1] == '?' ? getenv(name) : NULL;
    const char *place = equals ? equals + 1 : item;
    auto_free char *joined = given && given[0] == '/' ? xstrdup(given)
                             : text_starts_with(place, "~/")
                                 ? path_join(toolchains->home, place + 2)
                                 : path_join(folder, place);
    auto_free char *path = path_normalize(joined);
    auto_free char *real = realpath(path, NULL);
    /* What a link beside the programs leads to, such as `lib`, could be anything. */
    bool is_chosen = given || text_starts_with(place, "~/");
    if (!real || (!is_chosen && strcmp(real, path) != 0) || !show(toolchains, real))
        return;
    if (name && !strv_get_variable(&toolchains->env, name))
        strv_add_owned(&toolchains->env, xasprintf("%s=%s", name, real));
}

static void apply_rules(struct toolchains *toolchains, const char *folder, bool is_visible)
{
    for (size_t i = 0; i < toolchains->rules.count; i++) {
        /* Around a folder that is inside already, only HOME and variables are left to add. */
        if (is_visible && !strpbrk(toolchains->rules.items[i], "~="))
            continue;
        auto_strv struct strv words = { 0 };
        strv_split(&words, toolchains->rules.items[i], " \t");
        auto_free char *marker = words.count ? path_join(folder, words.items[0]) : NULL;
        if (!marker || access(marker, F_OK) < 0)
            continue;
        for (size_t j = 1; j < words.count; j++)
            apply_item(toolchains, folder, words.items[j]);
    }
}

/* Installers often leave only a link on PATH. The program that it names is shown, and no more. */
static void show_linked_programs(struct toolchains *toolchains, const char *folder)
{
    auto_dir DIR *dir = dir_open_at(AT_FDCWD, folder);
    for (struct dirent *entry; dir && (entry = dir_next(dir));) {
        auto_free char *target = NULL;
        if (entry->d_type == DT_REG || link_read_at(dirfd(dir), entry->d_name, &target) < 0)
            continue;
        auto_free char *joined = path_join(target[0] == '/' ? "" : folder, target);
        auto_free char *path = path_normalize(joined);
        auto_free char *real = realpath(path, NULL);
        struct stat st;
        if (real && strcmp(real, path) == 0 && stat(real, &st) == 0 && S_ISREG(st.st_mode) &&
            (st.st_mode & S_IXUSR))
            show(toolchains, real);
    }
}

/* Elsewhere, as in a project's own bin, a link may have come from an agent. */
static bool is_users_own(const struct toolchains *toolchains, const char *folder)
{
    const char *rest = path_beneath(folder, toolchains->home);
    return rest && (strcmp(rest, "bin") == 0 || strcmp(rest, ".local/bin") == 0);
}

static bool holds_programs(const char *folder)
{
    const char *name = path_name(folder);
    return strcmp(name, "bin") == 0 || strcmp(name, "sbin") == 0 || strcmp(name, "shims") == 0;
}

/* What to put on PATH inside for this folder, or NULL. */
static char *admit(struct toolchains *toolchains, const char *written)
{
    auto_free char *folder = written[0] == '/' ? realpath(written, NULL) : NULL;
    if (!folder)
        return NULL;
    if (is_beneath_any(folder, &toolchains->visible)) {
        /* The system's rustup, or a virtual environment in the workspace, leans on HOME too. */
        apply_rules(toolchains, folder, true);
        return is_beneath_any(written, &toolchains->visible) ? xstrdup(written) : take_ptr(&folder);
    }
    if (holds_programs(folder)) {
        apply_rules(toolchains, folder, false);
        if (show(toolchains, folder) && is_users_own(toolchains, folder))
            show_linked_programs(toolchains, folder);
    }
    return is_beneath_any(folder, &toolchains->folders) ? take_ptr(&folder) : NULL;
}

void toolchains_find(struct toolchains *toolchains, const char *search_path)
{
    auto_strv struct strv written = { 0 };
    strv_split(&written, search_path ? search_path : "", ":");
    auto_strv struct strv kept = { 0 };
    for (size_t i = 0; i < written.count; i++) {
        auto_free char *folder = admit(toolchains, written.items[i]);
        if (folder && !strchr(folder, ':') && !strv_contains(&kept, folder))
            strv_add(&kept, folder);
    }
    if (!strv_contains(&kept, "/usr/bin") && !strv_contains(&kept, "/bin"))
        strv_split(&kept, SYSTEM_PATH, ":");
    auto_buf struct buf path = { 0 };
    for (size_t i = 0; i < kept.count; i++)
        buf_printf(&path, "%s%s", i ? ":" : "PATH=", kept.items[i]);
    strv_set_variable(&toolchains->env, buf_str(&path));
}
