/* fuzz.h - what a fuzz target defines. It returns 0, and aborts when a promise is broken. */
#pragma once

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
