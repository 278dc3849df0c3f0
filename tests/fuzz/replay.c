/* Runs a fuzz target on each file of a folder, where there is no libFuzzer. */
#include <fcntl.h>
#include <stdio.h>

#include "base/io.h"
#include "base/path.h"
#include "base/tree.h"
#include "fuzz.h"

enum {
    INPUT_MAX_BYTES = 16 << 20
};

int main(int argc, char **argv)
{
    auto_strv struct strv names = { 0 };
    if (argc != 2 || dir_list_at(AT_FDCWD, argv[1], &names) < 0 || names.count == 0) {
        fprintf(stderr, "usage: %s FOLDER, which holds at least one input\n", argv[0]);
        return 1;
    }
    for (size_t i = 0; i < names.count; i++) {
        auto_free char *path = path_join(argv[1], names.items[i]);
        auto_buf struct buf input = { 0 };
        fprintf(stderr, "%s\n", path);
        if (file_read_at(AT_FDCWD, path, INPUT_MAX_BYTES, &input) < 0)
            return 1;
        LLVMFuzzerTestOneInput((const uint8_t *)buf_str(&input), input.len);
    }
    return 0;
}
