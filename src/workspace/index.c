#include "workspace/index.h"

#include <string.h>

#include "base/error.h"
#include "base/path.h"
#include "workspace/git.h"

void index_done(struct index *index)
{
    free(index->entries);
    buf_done(&index->paths);
    *index = (struct index){ .hash = index->hash };
}

struct index_entry *index_append(struct index *index, const char *path, size_t path_len)
{
    struct index_entry *entry = ARRAY_APPEND(index->entries, index->count);
    entry->path = index->paths.len;
    *(char *)mempcpy(buf_reserve(&index->paths, path_len + 1), path, path_len) = '\0';
    buf_commit(&index->paths, path_len + 1);
    return entry;
}

/* The first entry that isn't before `path`, or NULL. */
static const struct index_entry *search(const struct index *index, const char *path)
{
    size_t low = 0;
    for (size_t high = index->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(index_path(index, &index->entries[middle]), path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < index->count ? &index->entries[low] : NULL;
}

const struct index_entry *index_find(const struct index *index, const char *path)
{
    const struct index_entry *entry = search(index, path);
    return entry && strcmp(index_path(index, entry), path) == 0 ? entry : NULL;
}

bool index_has_beneath(const struct index *index, const char *folder)
{
    auto_free char *prefix = xasprintf("%s/", folder);
    const struct index_entry *entry = search(index, prefix);
    return entry && path_beneath(index_path(index, entry), prefix);
}

int index_read_tree(const char *checkout, const char *commit, bool with_folders,
                    struct index *index, struct error *err)
{
    auto_buf struct buf lines = { 0 };
    const char *const *args =
        GIT_ARGS("ls-tree", "-z", "--full-tree", with_folders ? "-rt" : "-r", commit);
    int r = git_run(&(struct git_call){ checkout, args, .output = &lines }, err);
    if (r < 0)
        return r;
    /* MODE TYPE ID<tab>PATH */
    size_t digits = 2 * object_id_len(index->hash);
    for (size_t offset = 0; offset < lines.len; offset += strlen(lines.data + offset) + 1) {
        const char *line = lines.data + offset;
        const char *tab = strchr(line, '\t');
        struct file_version version = { (uint32_t)strtoul(line, NULL, 8) };
        if (!tab || (size_t)(tab - line) < digits || !path_is_plain(tab + 1) ||
            !object_id_from_hex(index->hash, tab - digits, &version.id))
            return error_set(err, EBADMSG, "commit %s has a malformed entry: %.200s", commit, line);
        index_append(index, tab + 1, strlen(tab + 1))->version = version;
    }
    return 0;
}
