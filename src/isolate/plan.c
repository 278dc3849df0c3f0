#include "isolate/plan.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/path.h"
#include "base/places.h"

void plan_done(struct plan *plan)
{
    for (size_t i = 0; i < plan->entry_count; i++) {
        struct entry *entry = &plan->entries[i];
        free(entry->to);
        free(entry->from);
        strv_done(&entry->lowers);
        free(entry->upper);
        free(entry->work);
    }
    free(take_ptr(&plan->entries));
    plan->entry_count = 0;
}

struct entry *plan_add(struct plan *plan, enum entry_kind kind, const char *to, const char *from)
{
    struct entry added = { .kind = kind, .to = xstrdup(to), .from = xstrdup_or_null(from) };
    /* In byte order a folder comes before all that is beneath it. */
    struct entry *slot = ARRAY_APPEND(plan->entries, plan->entry_count);
    for (; slot > plan->entries && strcmp(slot[-1].to, added.to) > 0; slot--)
        *slot = slot[-1];
    *slot = added;
    return slot;
}

void plan_add_system(struct plan *plan)
{
    static const char *const folders[] = { "/usr",   "/bin",   "/sbin",   "/lib",
                                           "/lib32", "/lib64", "/libx32", "/nix/store" };
    for (size_t i = 0; i < ARRAY_LEN(folders); i++) {
        auto_free char *target = NULL;
        int r = link_read_at(AT_FDCWD, folders[i], &target);
        if (r == 0)
            plan_add(plan, ENTRY_LINK, folders[i], target);
        else if (r != -ENOENT)
            plan_add(plan, ENTRY_BIND, folders[i], folders[i]);
    }
}

void plan_add_devices(struct plan *plan)
{
    static const char *const devices[] = { "/dev/null",   "/dev/zero",    "/dev/full",
                                           "/dev/random", "/dev/urandom", "/dev/tty" };
    for (size_t i = 0; i < ARRAY_LEN(devices); i++)
        plan_add(plan, ENTRY_DEVICE, devices[i], devices[i])->optional = i > 0;
}

int plan_add_init(struct plan *plan, struct error *err)
{
    auto_free char *path = NULL;
    int r = places_helper("redil-init", &path, err);
    if (r < 0)
        return r;
    struct stat st;
    bool is_private = stat(path, &st) == 0 && (~st.st_mode & (S_IROTH | S_IXOTH));
    plan_add(plan, ENTRY_BIND, PLAN_INIT_PATH, path)->as_workload = is_private;
    return 0;
}

void plan_conceal(struct plan *plan, const char *path)
{
    auto_strv struct strv shown = { 0 };
    for (size_t i = 0; i < plan->entry_count; i++) {
        const struct entry *entry = &plan->entries[i];
        const char *source = entry->kind == ENTRY_BIND ? entry->from
                             : entry->lowers.count     ? entry->lowers.items[0]
                                                       : NULL;
        const char *rest = source ? path_beneath(path, source) : NULL;
        if (rest)
            strv_add_owned(&shown, path_join(entry->to, rest));
    }
    for (size_t i = 0; i < shown.count; i++)
        plan_add(plan, ENTRY_MASK, shown.items[i], NULL);
}
