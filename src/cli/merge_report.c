#include "cli/merge_report.h"

#include "cli/cli.h"

char *merge_report_path(const json_t *entry)
{
    json_t *exact = json_object_get(entry, "path_base64");
    auto_json json_t *stored = exact ? json_pack("{s:{s:O}}", "path", "base64", exact) : NULL;
    char *path = json_get_bytes(stored, "path");
    return path ? path : xstrdup(json_get_str(entry, "path"));
}

size_t merge_report_say_conflicts(const json_t *report)
{
    const json_t *conflicts = json_object_get(report, "conflicts");
    for (size_t i = 0; i < json_array_size(conflicts); i++) {
        const json_t *conflict = json_array_get(conflicts, i);
        auto_free char *path = merge_report_path(conflict);
        cli_say("conflict in %s: %s", path, json_get_str(conflict, "reason"));
    }
    return json_array_size(conflicts);
}
