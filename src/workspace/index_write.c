#include <string.h>

#include "workspace/index.h"
#include "workspace/index_format.h"

struct hashing {
    const struct index *index;
    size_t next;
    bool is_open;
};

/* Hashes the folder whose path, with its slash, is the first `prefix_len` bytes of `prefix`.
 * `cache` gets its record, less the name, and then those of the folders in it. */
static struct object_id hash_folder(struct hashing *hashing, const char *prefix, size_t prefix_len,
                                    struct buf *cache)
{
    const struct index *index = hashing->index;
    auto_buf struct buf tree = { 0 };
    auto_buf struct buf inner_cache = { 0 };
    size_t first = hashing->next;
    size_t folder_count = 0;
    while (hashing->next < index->count) {
        const struct index_entry *entry = &index->entries[hashing->next];
        const char *path = index_path(index, entry);
        if (strncmp(path, prefix, prefix_len) != 0)
            break;
        const char *name = path + prefix_len;
        size_t len = (size_t)(strchrnul(name, '/') - name);
        struct file_version version = entry->version;
        if (name[len] && name[len + 1]) {
            buf_add(&inner_cache, name, len);
            version =
                (struct file_version){ MODE_FOLDER, hash_folder(hashing, path, prefix_len + len + 1,
                                                                &inner_cache) };
            folder_count++;
        } else {
            hashing->is_open |= entry->stage || entry->intent_to_add;
            hashing->next++;
        }
        object_tree_add(&tree, index->hash, name, len, &version);
    }
    struct object_id id = object_hash_data(index->hash, "tree", tree.data, tree.len);
    buf_add_char(cache, '\0');
    buf_printf(cache, "%zu %zu\n", hashing->next - first, folder_count);
    buf_add(cache, id.bytes, object_id_len(index->hash));
    buf_add(cache, buf_str(&inner_cache), inner_cache.len);
    return id;
}

bool index_hash_tree(const struct index *index, struct buf *tree_cache, struct object_id *ret_id)
{
    struct hashing hashing = { index };
    *ret_id = hash_folder(&hashing, "", 0, tree_cache);
    return !hashing.is_open;
}

static char *put_number(char *out, size_t value, size_t len)
{
    for (size_t i = 0; i < len; i++)
        out[i] = (char)(value >> 8 * (len - 1 - i));
    return out + len;
}

static void add_number(struct buf *out, size_t value)
{
    put_number(buf_reserve(out, 4), value, 4);
    buf_commit(out, 4);
}

static void add_entry(const struct index *index, const struct index_entry *entry, struct buf *out)
{
    const char *path = index_path(index, entry);
    size_t path_len = strlen(path);
    size_t id_len = object_id_len(index->hash);
    size_t more_flags = (entry->skip_worktree ? INDEX_SKIP_WORKTREE : 0U) |
                        (entry->intent_to_add ? INDEX_INTENT_TO_ADD : 0U);
    size_t flags = MIN_OF(path_len, INDEX_NAME_MASK) | (size_t)entry->stage << INDEX_STAGE_SHIFT |
                   (more_flags ? INDEX_EXTENDED : 0U) |
                   (entry->assume_unchanged ? INDEX_ASSUME_UNCHANGED : 0U);
    size_t len = INDEX_STAT_BYTES + id_len + (more_flags ? 4 : 2) + path_len;
    len += INDEX_ALIGNMENT - len % INDEX_ALIGNMENT;
    char *record = memset(buf_reserve(out, len), 0, len);
    put_number(put_number(record + INDEX_AT_MTIME, entry->mtime_s, 4), entry->mtime_ns, 4);
    put_number(record + INDEX_AT_MODE, entry->version.mode, 4);
    char *next = put_number(record + INDEX_AT_SIZE, entry->size, 4);
    next = put_number(mempcpy(next, entry->version.id.bytes, id_len), flags, 2);
    memcpy(put_number(next, more_flags, more_flags ? 2 : 0), path, path_len + 1);
    buf_commit(out, len);
}

void index_serialize(const struct index *index, const struct buf *tree_cache, struct buf *out)
{
    bool extended = false;
    for (size_t i = 0; i < index->count; i++)
        extended |= index->entries[i].skip_worktree || index->entries[i].intent_to_add;
    buf_add_str(out, "DIRC");
    add_number(out, extended ? 3 : 2);
    add_number(out, index->count);
    for (size_t i = 0; i < index->count; i++)
        add_entry(index, &index->entries[i], out);
    if (index->is_sparse) {
        buf_add_str(out, "sdir");
        add_number(out, 0);
    } else if (tree_cache->len) {
        buf_add_str(out, "TREE");
        add_number(out, tree_cache->len);
        buf_add(out, tree_cache->data, tree_cache->len);
    }
    struct object_id sum = object_hash_data(index->hash, NULL, out->data, out->len);
    buf_add(out, sum.bytes, object_id_len(index->hash));
}
