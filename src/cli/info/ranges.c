/* Reads the ranges of coordinates for tnsr info. */
#include "describe.h"
#include "expr/axes/times.h"
#include "expr/cast.h"
#include "expr/parse.h"
#include "input/coordinates.h"
#include "session/run.h"
#include "tensor/scalar.h"

struct reading {
    struct tensor_ref tensor;
    int axis;
    struct axis_range *range;
};

static tnsr_status read_range(struct session *session, void *context)
{
    const struct reading *r = context;
    struct axis_range *range = r->range;
    struct time_units units;
    uint64_t ends[2];
    const struct node *node = source_positions(session, r->tensor);
    TRY_NODE(session, node);
    const struct axis *axis = &node->axes[r->axis];
    struct node *values = coordinates_decode(session, axis);
    TRY_NODE(session, values);
    struct node *both = cast_to_dtype(
        &session->graph,
        parse_unary(&session->graph,
                    "ends = stack([nanmin(x), nanmax(x)]); where(x[0] > x[-1], ends[::-1], ends)",
                    values),
        values->dtype);
    TRY(engine_to_memory(session, both, ends));
    const struct scale *scale = axis->coordinate.scale;
    const bool is_time = time_units_parse(scale->units, scale->calendar, &units);
    *range =
        (struct axis_range){true, is_time ? calendar_name(units.calendar) : NULL, values->dtype};
    for (int i = 0; i < 2; i++) {
        range->ends[i] = scalar_get(values->dtype, ends, i);
        range->texts[i] = time_format(is_time ? &units : NULL, values->dtype, range->ends[i]);
    }
    return TNSR_OK;
}

/* A coordinate that cannot be read has no range, and does not keep the rest from being listed. */
tnsr_status describe_ranges(struct session *session, struct description *description)
{
    const struct tensor_entry *seen = &description->seen, *stored = description->stored;
    const struct tensor_ref tensor = {(struct selection *)description->selection, stored};
    if (!entry_is_tensor(stored) || !seen->axes || tensor_ref_file(tensor)->is_stream ||
        (tensor.selection->is_whole && !stored->is_coordinate))
        return TNSR_OK;
    struct axis_range *ranges =
        ARENA_NEW(session->graph.arena, struct axis_range, seen->shape.rank);
    TRY_ALLOC(ranges, session->error);
    description->ranges = ranges;
    for (int i = 0; i < seen->shape.rank; i++) {
        const int own = entry_find_axis(stored, seen->axes[i].name);
        if (own >= 0 && stored->axes[own].coordinate &&
            session_evaluate_now(session, read_range, &(struct reading){tensor, i, &ranges[i]}) !=
                TNSR_OK)
            *session->error = (tnsr_error){0};
    }
    return TNSR_OK;
}
