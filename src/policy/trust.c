/* What `redil trust` accepted: in the state folder, one record for each checkout. It holds only
 * the latest content, so a branch can't bring back an older and wider policy unnoticed. */
#include <fcntl.h>
#include <string.h>

#include "base/digest.h"
#include "base/error.h"
#include "base/path.h"
#include "policy/files.h"
#include "policy/settings.h"

#define TRUST_FOLDER "trust"

enum {
    TRUST_FORMAT = 1
};

static char *record_name(const char *checkout)
{
    return xasprintf("%s.json", digest_of_str(checkout).hex);
}

int trust_check(int store_fd, const char *checkout, const struct buf *bytes, struct error *err)
{
    auto_free char *name = record_name(checkout);
    auto_free char *path = path_join(TRUST_FOLDER, name);
    auto_json json_t *record = NULL;
    int r = json_load_stored(store_fd, path, TRUST_FORMAT, &record, err);
    if (r < 0 && r != -ENOENT && r != -EBADMSG)
        return r;
    if (strcmp(json_get_str(record, "sha256"), digest_of(buf_str(bytes), bytes->len).hex) == 0)
        return 0;
    r = error_set(err, EPERM, "%s/%s %s", checkout, POLICY_CHECKOUT_FILE,
                  record ? "has changed since you trusted it" : "is not trusted");
    error_hint(err,
               "it can widen the sandbox, so read it first; then run 'redil trust' in that "
               "checkout, or use it once with --policy %s/%s",
               checkout, POLICY_CHECKOUT_FILE);
    return r;
}

static int save_record(int store_fd, const char *checkout, const char *digest, struct error *err)
{
    auto_close int folder_fd = mkdir_beneath(store_fd, TRUST_FOLDER, 0700);
    if (folder_fd < 0)
        return error_code(err, folder_fd, "make '%s' in the state folder", TRUST_FOLDER);
    auto_free char *name = record_name(checkout);
    auto_json json_t *record = json_pack("{s:i, s:o, s:s}", "format", TRUST_FORMAT, "checkout",
                                         json_bytes(checkout), "sha256", digest);
    return json_save_stored(folder_fd, name, record, true, err);
}

int policy_trust(const char *checkout, int store_fd, json_t **ret_report, struct error *err)
{
    auto_free char *path = path_join(checkout, POLICY_CHECKOUT_FILE);
    auto_buf struct buf bytes = { 0 };
    int r = files_read_hostile(path, &bytes, err);
    if (r == 0) {
        r = error_set(err, ENOENT, "there is no %s to trust", path);
        error_hint(err, "run this in a checkout that has one, or name it with --workspace");
    }
    if (r < 0)
        return r;
    auto_settings struct settings settings = { 0 };
    auto_buf struct buf text = { 0 };
    struct digest digest = digest_of(buf_str(&bytes), bytes.len);
    const struct origin origin = { LAYER_CHECKOUT, path, checkout, checkout };
    if ((r = settings_read_text(&settings, &origin, &bytes, err)) < 0 ||
        (r = document_decode(path, &bytes, &text, err)) < 0 ||
        (r = save_record(store_fd, checkout, digest.hex, err)) < 0)
        return r;
    *ret_report = json_pack("{s:o, s:s, s:o}", "file", json_text(path), "sha256", digest.hex,
                            "text", json_text_n(buf_str(&text), text.len));
    return 0;
}
