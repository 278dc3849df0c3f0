/* index_format.h - constants of git's index file; see gitformat-index(5). */
#pragma once

enum {
    INDEX_HEADER_BYTES = 12,
    INDEX_STAT_BYTES = 40,
    INDEX_AT_MTIME = 8,
    INDEX_AT_MODE = 24,
    INDEX_AT_SIZE = 36,
    INDEX_ALIGNMENT = 8,

    INDEX_NAME_MASK = 0x0fff,
    INDEX_STAGE_SHIFT = 12,
    INDEX_EXTENDED = 0x4000,
    INDEX_ASSUME_UNCHANGED = 0x8000,
    /* In the extended flags. */
    INDEX_INTENT_TO_ADD = 0x2000,
    INDEX_SKIP_WORKTREE = 0x4000,
};
