#include "workspace/manifest.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>

#include "base/error.h"

_Static_assert(sizeof(struct manifest_header) == 48 && sizeof(struct node) == 80 &&
                   sizeof(struct folder) == 56,
               "these are stored as they are: a new layout needs a new MANIFEST_FORMAT");

static int check_header(const struct manifest *manifest, const char *path, struct error *err)
{
    const struct manifest_header *header = manifest->header;
    bool is_ours = memcmp(header->magic, MANIFEST_MAGIC, sizeof(header->magic)) == 0;
    if (is_ours && header->format > MANIFEST_FORMAT) {
        int r = error_set(err, EPROTONOSUPPORT, "'%s' was written by a newer redil", path);
        error_hint(err, "upgrade redil to open it");
        return r;
    }
    uint64_t size = sizeof(*header) + (uint64_t)header->node_count * sizeof(struct node) +
                    (uint64_t)header->folder_count * sizeof(struct folder) + header->text_len;
    if (!is_ours || size != manifest->size || !header->node_count || !header->folder_count ||
        header->hide >= header->text_len || header->hash > OBJECT_SHA256)
        return error_set(err, EBADMSG, "'%s' is damaged", path);
    return 0;
}

int manifest_open(const char *path, struct manifest *ret_manifest, struct error *err)
{
    auto_close int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0)
        return error_errno(err, "open '%s'", path);
    if ((size_t)st.st_size < sizeof(struct manifest_header))
        return error_set(err, EBADMSG, "'%s' is damaged", path);
    void *data = mmap(NULL, (size_t)st.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (data == MAP_FAILED)
        return error_errno(err, "map '%s'", path);
    struct manifest manifest = { data, (size_t)st.st_size };
    int r = check_header(&manifest, path, err);
    if (r < 0) {
        manifest_done(&manifest);
        return r;
    }
    manifest.hash = manifest.header->hash;
    manifest.nodes = (const struct node *)(manifest.header + 1);
    manifest.folders = (const struct folder *)(manifest.nodes + manifest.header->node_count);
    manifest.text = (const char *)(manifest.folders + manifest.header->folder_count);
    *ret_manifest = manifest;
    return 0;
}

void manifest_done(struct manifest *manifest)
{
    if (manifest->header)
        munmap((void *)manifest->header, manifest->size);
    *manifest = (struct manifest){ 0 };
}

uint64_t manifest_checksum(uint64_t sum, const void *data, size_t len)
{
    for (size_t i = 0; i + sizeof(uint64_t) <= len; i += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, (const char *)data + i, sizeof(word));
        sum = ((sum << 5 | sum >> 59) ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    }
    return sum;
}

bool manifest_is_intact(const struct manifest *manifest)
{
    return manifest_checksum(1, manifest->nodes, manifest->size - sizeof(*manifest->header)) ==
           manifest->header->checksum;
}

const struct folder *manifest_top(const struct manifest *manifest)
{
    return manifest->folders;
}

const struct folder *manifest_folder(const struct manifest *manifest, const struct node *node)
{
    return node && S_ISDIR(node->st_mode) ? &manifest->folders[node->folder] : NULL;
}

static const struct node *search(const struct manifest *manifest, const struct folder *folder,
                                 const char *name, bool is_folder)
{
    for (size_t low = folder->first, high = low + folder->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        const struct node *node = &manifest->nodes[middle];
        int order = object_compare_names(name, is_folder, manifest_name(manifest, node),
                                         S_ISDIR(node->st_mode));
        if (order == 0)
            return node;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return NULL;
}

const struct node *manifest_child(const struct manifest *manifest, const struct folder *folder,
                                  const char *name)
{
    const struct node *file = folder ? search(manifest, folder, name, false) : NULL;
    return file || !folder ? file : search(manifest, folder, name, true);
}

const struct node *manifest_find(const struct manifest *manifest, const char *path)
{
    const struct node *node = manifest->nodes;
    while (node && *path) {
        char name[NAME_MAX + 1];
        size_t len = strcspn(path, "/");
        if (len > NAME_MAX)
            return NULL;
        *(char *)mempcpy(name, path, len) = '\0';
        node = manifest_child(manifest, manifest_folder(manifest, node), name);
        path += len + (path[len] == '/');
    }
    return node;
}

void manifest_hide(const struct manifest *manifest, struct strv *patterns)
{
    for (const char *each = manifest->text + manifest->header->hide; *each;
         each += strlen(each) + 1)
        strv_add(patterns, each);
}

struct object_id manifest_tree(const struct manifest *manifest)
{
    return node_is_empty_folder(manifest->nodes) ? object_hash_data(manifest->hash, "tree", "", 0)
                                                 : manifest->nodes->id;
}

struct file_version node_version(const struct node *node)
{
    if (!node || S_ISDIR(node->st_mode))
        return (struct file_version){ 0 };
    return (struct file_version){ object_mode_of(node->st_mode), node->id };
}

bool node_is_empty_folder(const struct node *node)
{
    return S_ISDIR(node->st_mode) && object_id_equal(&node->id, &(struct object_id){ 0 });
}
