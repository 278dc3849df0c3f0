/* Sorted whole paths are in git's tree order, so a folder and its changes merge in one pass, and
 * only folders with a change beneath them are hashed. */
#include <string.h>

#include "workspace/compare.h"

struct merge {
    const struct manifest *manifest;
    const struct change *next, *end;
};

static void add_node(const struct manifest *manifest, const struct node *node, struct buf *tree)
{
    const char *name = manifest_name(manifest, node);
    if (!node_is_empty_folder(node))
        object_tree_add(tree, manifest->hash, name, strlen(name),
                        &(struct file_version){ object_mode_of(node->st_mode), node->id });
}

/* Absent if no file is left in it. `prefix` is its path and a slash, `prefix_len` bytes in all. */
static struct file_version hash_folder(struct merge *merge, const struct folder *folder,
                                       const char *prefix, size_t prefix_len)
{
    const struct manifest *manifest = merge->manifest;
    const struct node *node = manifest->nodes + (folder ? folder->first : 0);
    const struct node *end = node + (folder ? folder->count : 0);
    auto_buf struct buf tree = { 0 };
    while (merge->next != merge->end && strncmp(merge->next->path, prefix, prefix_len) == 0) {
        const char *path = merge->next->path;
        size_t len = strcspn(path + prefix_len, "/");
        auto_free char *name = xstrndup(path + prefix_len, len);
        bool is_folder = path[prefix_len + len] == '/';
        int order = 1;
        while (node != end &&
               (order = object_compare_names(manifest_name(manifest, node), S_ISDIR(node->st_mode),
                                             name, is_folder)) < 0)
            add_node(manifest, node++, &tree);
        const struct node *replaced = order == 0 ? node++ : NULL;
        struct file_version version = is_folder
                                          ? hash_folder(merge, manifest_folder(manifest, replaced),
                                                        path, prefix_len + len + 1)
                                          : merge->next++->after;
        if (version.mode != MODE_ABSENT)
            object_tree_add(&tree, manifest->hash, name, len, &version);
    }
    while (node != end)
        add_node(manifest, node++, &tree);
    if (!tree.len)
        return (struct file_version){ 0 };
    return (struct file_version){ MODE_FOLDER,
                                  object_hash_data(manifest->hash, "tree", tree.data, tree.len) };
}

struct object_id changed_tree(const struct manifest *manifest, const struct changes *changes)
{
    if (!changes->count)
        return manifest_tree(manifest);
    struct merge merge = { manifest, changes->items, changes->items + changes->count };
    struct file_version top = hash_folder(&merge, manifest_top(manifest), "", 0);
    return top.mode ? top.id : object_hash_data(manifest->hash, "tree", "", 0);
}
