/* Any bytes as a policy and, after the first '@', as its ceiling. A refusal must name the file;
 * what is accepted must survive being stored, and keep within the ceiling's limits. */
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "fuzz.h"
#include "policy/settings.h"

static bool read_layer(struct settings *settings, enum layer layer, const uint8_t *data,
                       size_t size)
{
    auto_buf struct buf bytes = { 0 };
    buf_add(&bytes, data, size);
    struct error err;
    if (settings_read_text(settings, &(struct origin){ layer, "input", "/" }, &bytes, &err) == 0)
        return true;
    if (!text_starts_with(err.text, "input:"))
        abort();
    return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint8_t *divide = memchr(data, '@', size);
    size_t own = divide ? (size_t)(divide - data) : size;
    auto_settings struct settings settings = { 0 };
    auto_settings struct settings ceiling = { 0 };
    struct error err;
    if (!read_layer(&settings, LAYER_FILE, data, own) ||
        (divide && !read_layer(&ceiling, LAYER_CEILING, divide + 1, size - own - 1)) ||
        settings_finish(&settings, &ceiling, &err) < 0)
        return 0;
    auto_policy struct policy policy = { 0 };
    auto_policy struct policy again = { 0 };
    settings_to_policy(&settings, &policy);
    auto_json json_t *stored = policy_to_json(&policy);
    if (policy_from_json(stored, &again, &err) < 0)
        abort();
    for (size_t i = 0; i < LIMIT_COUNT; i++)
        if (again.ceiling[i] && again.limits.value[i] > again.ceiling[i])
            abort();
    return 0;
}
