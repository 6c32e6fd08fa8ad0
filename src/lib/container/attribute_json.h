/* Attributes from JSON, as Zarr stores them and as users type them. */
#ifndef TNSR_CONTAINER_ATTRIBUTE_JSON_H
#define TNSR_CONTAINER_ATTRIBUTE_JSON_H

#include "base/json.h"
#include "container/attributes.h"

/* Numbers, texts and even lists of either keep their kind. Anything else is kept as its JSON. */
tnsr_status attribute_from_json(const char *name, const cJSON *item, struct arena *arena,
                                struct attribute *attribute, tnsr_error *error);

#endif
