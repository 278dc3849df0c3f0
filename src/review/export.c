#include "review/export.h"

#include <limits.h>
#include <regex.h>
#include <string.h>

#include "base/error.h"
#include "base/io.h"
#include "base/lines.h"
#include "base/text.h"
#include "review/blobs.h"
#include "review/changelist.h"

enum {
    COMMITS_MAX = 20000,
    CHANGES_MAX = 1 << 20,
    MESSAGE_MAX_BYTES = 1 << 20,
    MESSAGES_MAX_BYTES = 64 << 20,
    LINE_MAX_BYTES = 4 * PATH_MAX + 256,
};

/* What ":N" stands for; N counts from 1. */
struct mark {
    const char *commit; /* NULL for a blob */
    struct object_id blob;
};

struct reader {
    const struct review *review;
    FILE *stream;
    char line[LINE_MAX_BYTES];
    bool has_line; /* `line` is the next line, not yet taken */
    regex_t person;
    struct mark *marks;
    size_t mark_count, change_count, message_bytes;
};

static int malformed(struct error *err, const char *what)
{
    return error_set(err, EBADMSG, "%s", what);
}

/* If the next line starts with `prefix`, takes it and gives the rest. */
static char *take_line(struct reader *reader, const char *prefix)
{
    while (!reader->has_line && fgets(reader->line, sizeof(reader->line), reader->stream)) {
        char *end = strchr(reader->line, '\n');
        reader->has_line = end != reader->line;
        *(end ? end : reader->line) = '\0';
    }
    if (!reader->has_line || !text_starts_with(reader->line, prefix))
        return NULL;
    reader->has_line = false;
    return reader->line + strlen(prefix);
}

static bool take_mark(struct reader *reader)
{
    const char *number = take_line(reader, "mark :");
    return number && strtoull(number, NULL, 10) == reader->mark_count + 1;
}

static const struct mark *find_mark(const struct reader *reader, const char *text)
{
    uint64_t number = text[0] == ':' ? strtoull(text + 1, NULL, 10) : 0;
    return number >= 1 && number <= reader->mark_count ? &reader->marks[number - 1] : NULL;
}

static bool is_object_id(const struct reader *reader, const char *text)
{
    struct object_id id;
    return text && object_id_from_hex(reader->review->hash, text, &id) &&
           strcmp(object_id_to_hex(reader->review->hash, &id).text, text) == 0;
}

static int read_blob(struct reader *reader, struct error *err)
{
    const char *size =
        take_mark(reader) && take_line(reader, "original-oid ") ? take_line(reader, "data ") : NULL;
    if (!size)
        return malformed(err, "a file's content is malformed");
    auto_close int fd = blob_open_draft(reader->review, err);
    if (fd < 0)
        return fd;
    char chunk[64 * 1024];
    for (uint64_t left = strtoull(size, NULL, 10); left > 0;) {
        size_t len = fread(chunk, 1, MIN_OF(left, sizeof(chunk)), reader->stream);
        if (len == 0)
            return malformed(err, "a file's content is cut short");
        int r = fd_write_all(fd, chunk, len);
        if (r < 0)
            return error_code(err, r, "copy a file to '%s'", reader->review->path);
        left -= len;
    }
    struct mark *mark = ARRAY_APPEND(reader->marks, reader->mark_count);
    return blob_finish_draft(reader->review, fd, &mark->blob, err);
}

/* Undoes git's C-style quoting in place. */
static bool unquote(char *text)
{
    static const char letters[] = "abfnrtv\\\"";
    static const char bytes[] = "\a\b\f\n\r\t\v\\\"";
    if (text[0] != '"')
        return true;
    char *out = text;
    const char *in = text + 1;
    for (; *in && *in != '"'; in++) {
        const char *letter = in[0] == '\\' && in[1] ? strchr(letters, in[1]) : NULL;
        if (letter) {
            *out++ = bytes[letter - letters];
            in++;
        } else if (in[0] != '\\') {
            *out++ = *in;
        } else if (strspn(in + 1, "01234567") >= 3) {
            *out++ = (char)((in[1] - '0') * 64 + (in[2] - '0') * 8 + (in[3] - '0'));
            in += 3;
        } else {
            return false;
        }
    }
    bool closed = in[0] == '"' && !in[1];
    *out = '\0';
    return closed;
}

/* `text` is "PATH" for a deletion, else "MODE :MARK PATH". */
static int read_change(struct reader *reader, char *text, bool deletes, struct commit *commit,
                       struct error *err)
{
    struct file_version version = { 0 };
    if (!deletes) {
        version.mode = (uint32_t)strtoul(text, &text, 8);
        /* It would point at a commit that only the sandbox has. */
        if (version.mode == MODE_SUBMODULE)
            return 0;
        const struct mark *mark = *text == ' ' ? find_mark(reader, ++text) : NULL;
        text = strchr(text, ' ');
        if (!mark || mark->commit || !text ||
            !(mode_is_regular(version.mode) || version.mode == MODE_LINK))
            return malformed(err, "a commit has a malformed change");
        version.id = mark->blob;
        text++;
    }
    if (!unquote(text) || !path_is_patchable(text))
        return error_set(err, EBADMSG, "a commit has the forbidden path '%.200s'", text);
    if (++reader->change_count > CHANGES_MAX)
        return malformed(err, "they change too many files");
    changelist_add(&commit->changes, text, &(struct file_version){ 0 }, &version);
    return 0;
}

static char *take_person(struct reader *reader, const char *prefix)
{
    const char *text = take_line(reader, prefix);
    return text && regexec(&reader->person, text, 0, NULL, 0) == 0 ? xstrdup(text) : NULL;
}

static bool read_header(struct reader *reader, struct commit *commit)
{
    const char *id = take_mark(reader) ? take_line(reader, "original-oid ") : NULL;
    if (!is_object_id(reader, id))
        return false;
    commit->id = xstrdup(id);
    commit->author = take_person(reader, "author ");
    commit->committer = take_person(reader, "committer ");
    commit->encoding = xstrdup_or_null(take_line(reader, "encoding "));
    const char *size = take_line(reader, "data ");
    size_t len = size ? strtoull(size, NULL, 10) : SIZE_MAX;
    if (!commit->author || !commit->committer || len > MESSAGE_MAX_BYTES ||
        (reader->message_bytes += len) > MESSAGES_MAX_BYTES)
        return false;
    commit->message = xcalloc(len + 1, 1);
    return fread(commit->message, 1, len, reader->stream) == len;
}

static int read_commit(struct reader *reader, struct history *history, struct error *err)
{
    if (history->count == COMMITS_MAX)
        return malformed(err, "there are too many");
    struct commit *commit = ARRAY_APPEND(history->commits, history->count);
    if (!read_header(reader, commit))
        return malformed(err, "a commit has a malformed author, date or message");
    for (const char *parent = take_line(reader, "from "); parent;
         parent = take_line(reader, "merge ")) {
        const struct mark *mark = find_mark(reader, parent);
        if (!is_object_id(reader, mark ? mark->commit : parent))
            return malformed(err, "a commit has a malformed parent");
        strv_add(&commit->parents, mark ? mark->commit : parent);
    }
    ARRAY_APPEND(reader->marks, reader->mark_count)->commit = commit->id;
    for (;;) {
        char *deletion = take_line(reader, "D ");
        char *text = deletion ? deletion : take_line(reader, "M ");
        int r = text ? read_change(reader, text, deletion != NULL, commit, err) : 0;
        if (r < 0 || !text)
            return r;
    }
}

static int read_stream(struct reader *reader, struct history *history, struct error *err)
{
    int r = 0;
    while (r == 0 && !take_line(reader, "done")) {
        if (take_line(reader, "blob"))
            r = read_blob(reader, err);
        else if (take_line(reader, "commit "))
            r = read_commit(reader, history, err);
        else if (take_line(reader, "reset "))
            take_line(reader, "from ");
        else if (!take_line(reader, "feature done"))
            r = malformed(err, "git's list of them is malformed");
    }
    return r;
}

int export_parse(const struct review *review, int fd, struct history *history, struct error *err)
{
    /* No more than fast-import takes, which would leave a crash report in the user's repository. */
    static const char person[] =
        "^([^<>]* )?<[^<>]*> [0-9]{1,18} [+-]((0[0-9]|1[0-3])[0-9]{2}|1400)$";
    auto_stream FILE *stream = stream_from_start(fd);
    struct reader reader = { .review = review, .stream = stream };
    if (!stream || regcomp(&reader.person, person, REG_EXTENDED | REG_NOSUB) != 0)
        return error_errno(err, "read git's list of them");
    int r = read_stream(&reader, history, err);
    regfree(&reader.person);
    free(reader.marks);
    return r;
}
