#include "review/links.h"

#include <fcntl.h>
#include <string.h>

#include "base/io.h"
#include "base/path.h"
#include "review/blobs.h"
#include "review/changelist.h"

enum {
    HOPS_MAX = 40 /* the kernel follows no more */
};

/* Leaves *ret_target alone if there is no link at `path`. */
static int read_link(const struct review *review, int checkout_fd, const struct changes *incoming,
                     const char *path, char **ret_target, struct error *err)
{
    const struct change *change = changelist_find(incoming, path);
    if (change)
        return change->after.mode == MODE_LINK
                   ? blob_read_target(review, &change->after.id, ret_target, err)
                   : 0;
    auto_close int fd = open_beneath(checkout_fd, path, O_PATH | O_NOFOLLOW, 0);
    if (fd >= 0)
        link_read_at(fd, "", ret_target);
    return 0;
}

int links_trace(const struct review *review, int checkout_fd, const struct changes *incoming,
                const char *path, const char *target, struct strv *passed, struct error *err)
{
    auto_free char *folder = path_parent(path);
    auto_free char *route = xstrdup(target);
    char *rest = route;
    if (target[0] == '/')
        return 1;
    for (int hops = 0; rest && hops < HOPS_MAX;) {
        const char *name = strsep(&rest, "/");
        bool goes_up = strcmp(name, "..") == 0;
        if (!*name || strcmp(name, ".") == 0)
            continue;
        if (goes_up && !*folder)
            return 1;
        auto_free char *next = goes_up ? path_parent(folder) : path_join(folder, name);
        auto_free char *onward = NULL;
        int r = goes_up ? 0 : read_link(review, checkout_fd, incoming, next, &onward, err);
        if (r < 0 || (onward && onward[0] == '/'))
            return r < 0 ? r : 1;
        if (!goes_up)
            strv_add(passed, next);
        if (onward) {
            rest = xasprintf("%s/%s", onward, rest ? rest : "");
            free(route);
            route = rest;
            hops++;
        } else {
            free(folder);
            folder = take_ptr(&next);
        }
    }
    return 0;
}
