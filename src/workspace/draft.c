#include "workspace/draft.h"

#include <fcntl.h>
#include <string.h>

#include "base/error.h"
#include "base/io.h"
#include "base/path.h"

enum {
    FLUSH_BYTES = 64 * 1024
};

void draft_done(struct draft *draft)
{
    for (size_t i = 0; i < draft->folder_count; i++) {
        struct draft_folder *folder = draft->folders[i];
        free(folder->path);
        free(folder->nodes);
        strv_done(&folder->names);
        buf_done(&folder->rules);
        buf_done(&folder->left_out);
        free(folder);
    }
    free(take_ptr(&draft->folders));
    draft->folder_count = 0;
    strv_done(&draft->work_trees);
    strv_done(&draft->lacking);
}

struct draft_folder *draft_add_folder(struct draft *draft, const struct draft_folder *parent,
                                      const char *name, const struct node *previous)
{
    struct draft_folder *folder = xcalloc(1, sizeof(*folder));
    folder->path = parent ? path_join(parent->path, name) : xstrdup("");
    folder->parent = parent;
    folder->self = (struct node){ .st_mode = S_IFDIR | 0755 };
    folder->self.folder = (uint32_t)draft->folder_count;
    folder->previous = previous && S_ISDIR(previous->st_mode) ? previous : NULL;
    draft->folders = array_grow(draft->folders, draft->folder_count, sizeof(void *));
    draft->folders[draft->folder_count++] = folder;
    return folder;
}

struct draft_node *draft_add_node(const struct draft *draft, struct draft_folder *folder,
                                  const char *name, uint32_t st_mode)
{
    strv_add(&folder->names, name);
    struct draft_node *added = ARRAY_APPEND(folder->nodes, folder->count);
    added->name = folder->names.items[folder->names.count - 1];
    added->node.st_mode = st_mode;
    added->previous =
        manifest_child(draft->previous, manifest_folder(draft->previous, folder->previous), name);
    return added;
}

static int compare_nodes(const void *left, const void *right)
{
    const struct draft_node *a = left;
    const struct draft_node *b = right;
    return object_compare_names(a->name, S_ISDIR(a->node.st_mode), b->name,
                                S_ISDIR(b->node.st_mode));
}

void draft_sort(struct draft_folder *folder)
{
    if (folder->count)
        qsort(folder->nodes, folder->count, sizeof(*folder->nodes), compare_nodes);
}

void draft_drop_vanished(struct draft_folder *folder)
{
    size_t kept = 0;
    for (size_t i = 0; i < folder->count; i++)
        if (folder->nodes[i].node.st_mode && kept++ != i)
            folder->nodes[kept - 1] = folder->nodes[i];
    if (kept == folder->count)
        return;
    folder->count = kept;
    folder->touched = true;
    /* What couldn't be read may be readable next time, with no change to the folder. */
    folder->self.stamp.ctime_ns = 0;
}

bool draft_is_touched(const struct draft *draft)
{
    for (size_t i = 0; i < draft->folder_count; i++)
        if (draft->folders[i]->touched)
            return true;
    return false;
}

/* Needs the ids of the folders in it. */
static void hash_folder(enum object_hash hash, struct draft_folder *folder, struct buf *tree)
{
    for (size_t i = 0; i < folder->count; i++) {
        struct draft_node *child = &folder->nodes[i];
        if (child->folder) {
            child->node = child->folder->self;
            folder->touched |= child->folder->touched;
        }
    }
    if (!folder->touched && folder->previous) {
        folder->self.id = folder->previous->id;
        return;
    }
    buf_truncate(tree, 0);
    for (size_t i = 0; i < folder->count; i++) {
        const struct draft_node *child = &folder->nodes[i];
        struct file_version version = { object_mode_of(child->node.st_mode), child->node.id };
        if (!node_is_empty_folder(&child->node))
            object_tree_add(tree, hash, child->name, strlen(child->name), &version);
    }
    if (tree->len)
        folder->self.id = object_hash_data(hash, "tree", tree->data, tree->len);
}

struct writer {
    int fd;
    int result;
    struct manifest_header header;
    struct buf pending, text;
};

static void writer_done(struct writer *writer)
{
    fd_close(&writer->fd);
    buf_done(&writer->pending);
    buf_done(&writer->text);
}

static void flush(struct writer *writer, struct buf *data)
{
    writer->header.checksum = manifest_checksum(writer->header.checksum, data->data, data->len);
    if (writer->result == 0)
        writer->result = fd_write_all(writer->fd, data->data, data->len);
    buf_truncate(data, 0);
}

static uint32_t add_text(struct writer *writer, const char *data, size_t len)
{
    size_t offset = writer->text.len;
    if (len == 0)
        return 0;
    buf_add(&writer->text, data, len + 1);
    return (uint32_t)offset;
}

static void add_node(struct writer *writer, struct node node, const char *name)
{
    node.name = add_text(writer, name, strlen(name));
    buf_add(&writer->pending, &node, sizeof(node));
    writer->header.node_count++;
    writer->header.file_count += !S_ISDIR(node.st_mode);
    if (writer->pending.len >= FLUSH_BYTES)
        flush(writer, &writer->pending);
}

static void write_body(struct writer *writer, const struct draft *draft)
{
    buf_add_char(&writer->text, '\0');
    add_node(writer, draft->folders[0]->self, "");
    for (size_t i = 0; i < draft->folder_count; i++) {
        struct draft_folder *folder = draft->folders[i];
        folder->info.first = writer->header.node_count;
        folder->info.count = (uint32_t)folder->count;
        for (size_t j = 0; j < folder->count; j++)
            add_node(writer, folder->nodes[j].node, folder->nodes[j].name);
    }
    for (size_t i = 0; i < draft->folder_count; i++) {
        struct draft_folder *folder = draft->folders[i];
        folder->info.rules = add_text(writer, folder->rules.data, folder->rules.len);
        folder->info.left_out = add_text(writer, folder->left_out.data, folder->left_out.len);
        buf_add(&writer->pending, &folder->info, sizeof(folder->info));
    }
    flush(writer, &writer->pending);
    writer->header.hide = (uint32_t)writer->text.len;
    for (size_t i = 0; i < draft->hide->count; i++)
        add_text(writer, draft->hide->items[i], strlen(draft->hide->items[i]));
    do
        buf_add_char(&writer->text, '\0');
    while (writer->text.len % sizeof(uint64_t));
    if (writer->text.len > UINT32_MAX)
        writer->result = -EFBIG;
    writer->header.text_len = (uint32_t)writer->text.len;
    flush(writer, &writer->text);
}

int draft_write(struct draft *draft, const char *path, struct error *err)
{
    auto_cleanup(writer_done) struct writer writer = {
        .fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600),
        .header = { .format = MANIFEST_FORMAT, .hash = draft->hash, .checksum = 1 },
    };
    if (writer.fd < 0 || lseek(writer.fd, sizeof(writer.header), SEEK_SET) < 0)
        return error_errno(err, "create '%s'", path);
    memcpy(writer.header.magic, MANIFEST_MAGIC, sizeof(writer.header.magic));
    writer.header.folder_count = (uint32_t)draft->folder_count;
    auto_buf struct buf tree = { 0 };
    for (size_t i = draft->folder_count; i-- > 0;)
        hash_folder(draft->hash, draft->folders[i], &tree);
    write_body(&writer, draft);
    if (writer.result == 0 && lseek(writer.fd, 0, SEEK_SET) == 0)
        writer.result = fd_write_all(writer.fd, &writer.header, sizeof(writer.header));
    return writer.result < 0 ? error_code(err, writer.result, "write '%s'", path) : 0;
}
