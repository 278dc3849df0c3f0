#include "base/digest.h"

#include <nettle/sha2.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "base/text.h"

struct digest digest_of(const void *data, size_t len)
{
    struct sha256_ctx context;
    uint8_t bytes[SHA256_DIGEST_SIZE];
    struct digest digest;
    sha256_init(&context);
    if (len)
        sha256_update(&context, len, data);
    sha256_digest(&context, sizeof(bytes), bytes);
    text_hex(bytes, sizeof(bytes), digest.hex);
    return digest;
}

struct digest digest_of_str(const char *text)
{
    return digest_of(text, strlen(text));
}

struct digest digest_random(size_t digits)
{
    uint8_t bytes[DIGEST_HEX_LEN / 2];
    struct digest digest;
    if (getentropy(bytes, sizeof(bytes)) < 0)
        abort(); /* no kernel that has openat2 lacks it */
    text_hex(bytes, sizeof(bytes), digest.hex);
    digest.hex[MIN_OF(digits, DIGEST_HEX_LEN)] = '\0';
    return digest;
}
