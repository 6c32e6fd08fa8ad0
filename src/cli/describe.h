/* How tnsr info writes a tensor or a group down, as text or as JSON. */
#ifndef TNSR_CLI_DESCRIBE_H
#define TNSR_CLI_DESCRIBE_H

#include "analysis/stats.h"
#include "command.h"

struct description {
    const struct selection *selection;
    const struct tensor_entry *stored;
    const char *name;          /* after --rename */
    struct tensor_entry seen;  /* with the REF's slice and --cf applied */
    const struct stats *stats; /* NULL unless they were asked for */
};

static inline const struct format *description_format(const struct description *d)
{
    return tensor_ref_file((struct tensor_ref){(struct selection *)d->selection, d->stored})
        ->format;
}

static inline int64_t description_bytes(const struct description *d)
{
    return dtype_packed_bytes(d->seen.dtype, ELEMENT_COUNT(&d->seen.shape));
}

void describe_in_json(cJSON *object, const struct description *description);
void describe_in_text(const struct description *description);
void describe_group_in_json(cJSON *object, const char *file, const struct group *group);
void describe_group_in_text(const char *file, const struct group *group);

#endif
