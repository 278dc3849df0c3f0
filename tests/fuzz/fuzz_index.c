/* Any bytes as git's index. What is accepted must read the same once we have written it again. */

#include "base/error.h"
#include "fuzz.h"
#include "workspace/index.h"

static void check_round_trip(const struct index *index)
{
    auto_buf struct buf tree_cache = { 0 };
    auto_buf struct buf written = { 0 };
    auto_buf struct buf link = { 0 };
    auto_index struct index again = { .hash = index->hash };
    struct object_id tree;
    struct object_id tree_again;
    index_hash_tree(index, &tree_cache, &tree);
    index_serialize(index, &tree_cache, &written);
    if (!index_parse(written.data, written.len, &again, &link) || again.count != index->count)
        abort();
    index_hash_tree(&again, &tree_cache, &tree_again);
    if (!object_id_equal(&tree, &tree_again))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_index struct index index = { .hash = OBJECT_SHA1 };
    auto_buf struct buf link = { 0 };
    if (!index_parse(data, size, &index, &link))
        return 0;
    check_round_trip(&index);
    /* It serves as its own shared index. */
    auto_index struct index shared = { .hash = OBJECT_SHA1 };
    auto_buf struct buf unused = { 0 };
    if (index_parse(data, size, &shared, &unused) && index_merge(&index, &shared, &link))
        check_round_trip(&index);
    return 0;
}
