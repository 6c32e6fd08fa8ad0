/* How tnsr info writes a tensor or a group down, as text or as JSON. */
#ifndef TNSR_CLI_DESCRIBE_H
#define TNSR_CLI_DESCRIBE_H

#include "../command.h"
#include "analysis/stats.h"
#include "expr/axes/calendar.h"

/* The least and the greatest value of an axis's coordinate, in the order in which it has them. */
struct axis_range {
    bool is_known;
    const char *calendar; /* NULL unless they are dates */
    tnsr_dtype dtype;
    long double ends[2];
    struct date_text texts[2];
};

struct description {
    const struct axis_range *ranges; /* for each axis, or NULL */
    const struct selection *selection;
    const struct tensor_entry *stored;
    const char *name;          /* after --rename */
    struct tensor_entry seen;  /* with the REF's slice and --cf applied */
    const struct stats *stats; /* NULL unless they were asked for */
    const char *hash;          /* likewise */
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
/* ranges.c: sets them, where they say what no other line of the listing does. */
tnsr_status describe_ranges(struct session *session, struct description *description);
void describe_in_text(const struct description *description);
void describe_group_in_json(cJSON *object, const char *file, const struct group *group);
void describe_group_in_text(const char *file, const struct group *group);

#endif
