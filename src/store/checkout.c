#include "store/checkout.h"

#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/path.h"

static bool is_work_tree_top(const char *folder)
{
    auto_free char *git = path_join(folder, ".git");
    auto_free char *head = path_join(git, "HEAD");
    struct stat st;
    return stat(git, &st) == 0 && (S_ISREG(st.st_mode) || lstat(head, &st) == 0);
}

int checkout_around(const char *folder, char **ret_path, bool *ret_is_git, struct error *err)
{
    auto_free char *real = realpath(folder, NULL);
    struct stat st;
    if (!real || stat(real, &st) < 0)
        return error_errno(err, "open the folder '%s'", folder);
    if (!S_ISDIR(st.st_mode))
        return error_set(err, ENOTDIR, "'%s' is not a folder", folder);
    auto_free char *top = xstrdup(real);
    bool is_git;
    while (!(is_git = is_work_tree_top(top)) && strcmp(top, "/") != 0) {
        auto_free char *child = top;
        top = path_parent(child);
    }
    *ret_path = is_git ? take_ptr(&top) : take_ptr(&real);
    if (ret_is_git)
        *ret_is_git = is_git;
    return 0;
}

bool checkout_is_url(const char *source)
{
    /* Git's rule: a scheme, or a colon before any slash, unless such a folder exists. */
    return source[strcspn(source, ":/")] == ':' && access(source, F_OK) < 0;
}
