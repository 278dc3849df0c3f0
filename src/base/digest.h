/* digest.h - SHA-256 in hex, and unguessable names. */
#pragma once

#include <stddef.h>

enum {
    DIGEST_HEX_LEN = 64
};

struct digest {
    char hex[DIGEST_HEX_LEN + 1];
};

struct digest digest_of(const void *data, size_t len);
struct digest digest_of_str(const char *text);
/* The first `digits` hex digits are random; the text ends there. */
struct digest digest_random(size_t digits);
