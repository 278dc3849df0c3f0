/* meta.h - sandbox.json, to and from its struct. */
#pragma once

#include "store/store.h"

json_t *box_meta_to_json(const struct box_meta *meta);
int box_meta_from_json(const json_t *object, struct box_meta *ret_meta, struct error *err);
void box_meta_done(struct box_meta *meta);

/* {"filesystem": "enforced", ...} */
json_t *controls_to_json(const struct controls *controls);
json_t *idmap_to_json(const struct idmap *map);
/* KEY=VALUE strings as an object. */
json_t *labels_to_json(const struct strv *labels);
