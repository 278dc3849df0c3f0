#include "init/transfer.h"

#include <signal.h>
#include <string.h>

#include "base/error.h"
#include "base/io.h"
#include "wire/archive.h"
#include "wire/messages.h"

int transfer_run(uint32_t flags, const struct strv *argv)
{
    /* A file past the disk limit should fail like any other write, and be cleaned up. */
    signal(SIGXFSZ, SIG_IGN);
    struct error err;
    const char *name = argv->items[1];
    struct archive_rules rules = { .only_name = name };
    int r = flags & SPAWN_PACK
                ? archive_pack_tree(STDOUT_FILENO, argv->items[0], name ? name : "", &err)
                : archive_extract_as(STDIN_FILENO, argv->items[0], &rules, &err);
    if (r < 0)
        fd_write_all(STDERR_FILENO, err.text, strlen(err.text));
    return -r;
}
