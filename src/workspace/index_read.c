/* Index versions 2 to 4, split and sparse. */
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/path.h"
#include "workspace/index.h"
#include "workspace/index_format.h"

/* Once it has run out, every read fails. */
struct reader {
    const uint8_t *next;
    size_t left;
    bool failed;
};

static const uint8_t *take(struct reader *reader, uint64_t len)
{
    reader->failed |= len > reader->left;
    if (reader->failed)
        return NULL;
    reader->next += len;
    reader->left -= len;
    return reader->next - len;
}

static uint64_t number_at(const uint8_t *bytes, size_t len)
{
    uint64_t value = 0;
    for (size_t i = 0; bytes && i < len; i++)
        value = value << 8 | bytes[i];
    return value;
}

static uint64_t take_number(struct reader *reader, size_t len)
{
    return number_at(take(reader, len), len);
}

static uint64_t take_varint(struct reader *reader)
{
    uint64_t byte = take_number(reader, 1);
    uint64_t value = byte & 0x7f;
    while (byte & 0x80) {
        byte = take_number(reader, 1);
        value = (value + 1) << 7 | (byte & 0x7f);
    }
    return value;
}

/* `path` holds the previous entry's, which version 4 builds on. */
static bool take_entry(struct reader *reader, uint64_t format, struct buf *path,
                       struct index *index)
{
    const uint8_t *stat = take(reader, INDEX_STAT_BYTES);
    const uint8_t *id = take(reader, object_id_len(index->hash));
    uint64_t flags = take_number(reader, 2);
    uint64_t more_flags = flags & INDEX_EXTENDED ? take_number(reader, 2) : 0;
    uint64_t dropped = format == 4 ? take_varint(reader) : path->len;
    size_t len = strnlen((const char *)reader->next, reader->left);
    const uint8_t *name = take(reader, len + 1);
    if (!stat || !id || !name || dropped > path->len || path->len - dropped + len >= PATH_MAX)
        return false;
    if (format != 4)
        take(reader, (size_t)(stat - reader->next) % INDEX_ALIGNMENT);
    buf_truncate(path, path->len - dropped);
    buf_add(path, name, len);
    struct index_entry *entry = index_append(index, buf_str(path), path->len);
    entry->version.mode = (uint32_t)number_at(stat + INDEX_AT_MODE, 4);
    memcpy(entry->version.id.bytes, id, object_id_len(index->hash));
    entry->mtime_s = (uint32_t)number_at(stat + INDEX_AT_MTIME, 4);
    entry->mtime_ns = (uint32_t)number_at(stat + INDEX_AT_MTIME + 4, 4);
    entry->size = (uint32_t)number_at(stat + INDEX_AT_SIZE, 4);
    entry->stage = flags >> INDEX_STAGE_SHIFT & 3;
    entry->assume_unchanged = flags & INDEX_ASSUME_UNCHANGED;
    entry->skip_worktree = more_flags & INDEX_SKIP_WORKTREE;
    entry->intent_to_add = more_flags & INDEX_INTENT_TO_ADD;
    index->is_sparse |= entry->version.mode == MODE_FOLDER;
    return (flags & INDEX_NAME_MASK) == MIN_OF(path->len, INDEX_NAME_MASK);
}

bool index_parse(const void *bytes, size_t size, struct index *index, struct buf *link)
{
    struct reader reader = { bytes, size, false };
    const uint8_t *magic = take(&reader, 4);
    uint64_t format = take_number(&reader, 4);
    uint64_t count = take_number(&reader, 4);
    if (reader.failed || memcmp(magic, "DIRC", 4) != 0 || format < 2 || format > 4)
        return false;
    auto_buf struct buf path = { 0 };
    for (uint64_t i = 0; i < count; i++)
        if (!take_entry(&reader, format, &path, index))
            return false;
    while (reader.left > object_id_len(index->hash)) {
        const uint8_t *name = take(&reader, 4);
        uint64_t len = take_number(&reader, 4);
        const uint8_t *data = take(&reader, len);
        if (!name || !data)
            return false;
        if (memcmp(name, "link", 4) == 0)
            buf_add(link, data, len);
        else if ((name[0] < 'A' || name[0] > 'Z') && memcmp(name, "sdir", 4) != 0)
            return false;
    }
    return !reader.failed && reader.left == object_id_len(index->hash);
}

static int read_file(const char *path, struct index *index, struct buf *link)
{
    auto_close int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0)
        return -errno;
    size_t size = (size_t)st.st_size;
    void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, fd, 0);
    if (data == MAP_FAILED)
        return size ? -errno : -EBADMSG;
    bool parsed = index_parse(data, size, index, link);
    munmap(data, size);
    return parsed ? 0 : -EBADMSG;
}

/* Git's EWAH bitmap: each marker word gives a run of equal words, then a count of literal ones. */
static void take_bitmap(struct reader *reader, bool *bits, size_t bit_count)
{
    take(reader, 4);
    uint64_t position = 0;
    for (uint64_t words = take_number(reader, 4); words > 0 && !reader->failed;) {
        uint64_t marker = take_number(reader, 8);
        uint64_t run = (marker >> 1 & UINT32_MAX) * 64;
        uint64_t literals = marker >> 33;
        reader->failed |= literals >= words;
        words -= 1 + literals;
        for (uint64_t end = MIN_OF(position + run, bit_count); position < end; position++)
            bits[position] = marker & 1;
        for (; literals > 0 && !reader->failed; literals--) {
            uint64_t word = take_number(reader, 8);
            for (int bit = 0; bit < 64 && position < bit_count; bit++)
                bits[position++] = word >> bit & 1;
        }
    }
    take(reader, 4);
}

static int compare_entries(const void *left, const void *right, void *index)
{
    const struct index_entry *a = left;
    const struct index_entry *b = right;
    int order = strcmp(index_path(index, a), index_path(index, b));
    return order ? order : a->stage - b->stage;
}

static void add_copy(struct index *index, const char *path, struct index_entry entry)
{
    struct index_entry *added = index_append(index, path, strlen(path));
    entry.path = added->path;
    *added = entry;
}

/* A split index lists replacements for entries of a shared one, without names, then additions. */
bool index_merge(struct index *index, const struct index *shared, const struct buf *link)
{
    struct reader reader = { (const uint8_t *)link->data, link->len, false };
    auto_free bool *deleted = xcalloc(shared->count, sizeof(bool));
    auto_free bool *replaced = xcalloc(shared->count, sizeof(bool));
    if (take(&reader, object_id_len(index->hash)) && reader.left) {
        take_bitmap(&reader, deleted, shared->count);
        take_bitmap(&reader, replaced, shared->count);
    }
    auto_index struct index split = *index;
    *index = (struct index){ .hash = split.hash };
    size_t next = 0;
    for (size_t i = 0; i < shared->count; i++) {
        if (replaced[i] && next == split.count)
            return false;
        struct index_entry entry = replaced[i] ? split.entries[next++] : shared->entries[i];
        if (!deleted[i])
            add_copy(index, index_path(shared, &shared->entries[i]), entry);
    }
    for (; next < split.count; next++)
        add_copy(index, index_path(&split, &split.entries[next]), split.entries[next]);
    if (index->count)
        qsort_r(index->entries, index->count, sizeof(*index->entries), compare_entries, index);
    return !reader.failed;
}

static int add_shared(const char *git_folder, const struct buf *link, struct index *index)
{
    struct object_id id = { 0 };
    memcpy(id.bytes, link->data, MIN_OF(link->len, object_id_len(index->hash)));
    if (object_id_equal(&id, &(struct object_id){ 0 }))
        return 0;
    auto_free char *path =
        xasprintf("%s/sharedindex.%s", git_folder, object_id_to_hex(index->hash, &id).text);
    auto_index struct index shared = { .hash = index->hash };
    auto_buf struct buf unused = { 0 };
    return read_file(path, &shared, &unused) == 0 && index_merge(index, &shared, link) ? 0
                                                                                       : -EBADMSG;
}

int index_read(const char *git_folder, struct index *index, struct error *err)
{
    auto_free char *path = path_join(git_folder, "index");
    auto_buf struct buf link = { 0 };
    int r = read_file(path, index, &link);
    if (r == 0 && link.len)
        r = add_shared(git_folder, &link, index);
    if (r == 0 || r == -ENOENT)
        return 0;
    index_done(index);
    if (r != -EBADMSG)
        return error_code(err, r, "read '%s'", path);
    r = error_set(err, r, "git's index '%s' is damaged, or of an unknown kind", path);
    error_hint(err, "if 'git status' fails too, remove that file and run 'git reset'");
    return r;
}

int index_read_any(const char *git_folder, struct index *index, struct error *err)
{
    int r = index_read(git_folder, index, err);
    if (r != -EBADMSG)
        return r;
    index->hash = index->hash == OBJECT_SHA1 ? OBJECT_SHA256 : OBJECT_SHA1;
    return index_read(git_folder, index, err);
}
