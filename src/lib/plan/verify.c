/* The rules that running a plan relies on. They are checked for every plan, as that costs little,
 * and a slip in the planner then ends in an error and not in a wrong number. */
#include "base/sizes.h"
#include "base/table.h"
#include "plan/plan.h"
#include "store/gathered.h"

#define REQUIRE(condition, rule) \
    do {                         \
        if (!(condition))        \
            return rule;         \
    } while (0)

static const char *check_access(const struct pass *pass, const struct access *access)
{
    const struct shape *shape = &access->store->shape,
                       seen = shape_make(access->rank, access->dims);
    REQUIRE(access->store->flat ? shape_count(shape) == shape_count(&seen)
                                : shape_equal(shape, &seen),
            "a store is seen in a shape that it can have");
    axis_set axes = 0;
    for (int i = 0; i < access->rank; i++) {
        const struct coordinate at = access->coordinates[i];
        REQUIRE(at.axis < pass->rank && !(axes & AXIS(at.axis)),
                "a box has each loop axis at most once");
        axes |= AXIS(at.axis);
        const int64_t last =
            at.start + (at.axis < 0
                            ? 0
                            : (pass->extent[at.axis] + access_halo(access, at.axis) - 1) * at.step);
        REQUIRE(min64(at.start, last) >= 0 && max64(at.start, last) < access->dims[i],
                "boxes lie within their store");
    }
    return NULL;
}

static const char *check_operand(const struct pass *pass, const struct step *step, int index)
{
    const struct step *operand = step->args[index];
    REQUIRE(operand->index >= 0 && operand->index < step->index &&
                pass->steps[operand->index] == operand,
            "a step comes after its operands");
    REQUIRE(step->late || (!operand->late && (!operand->streamed || pass->scans)),
            "a streamed result is used only once it is complete");
    REQUIRE(step->kind != STEP_MAP || !(operand->order.set & ~step->order.set),
            "a map has all its operands' axes");
    REQUIRE(step->kind == STEP_MAP || !operand->flipped, "only a map reads backwards");
    REQUIRE(step->kind == STEP_MAP ||
                (operand->kind == STEP_LOAD && operand->access.halo) ==
                    (step->kind == STEP_GUFUNC && node_has_windows(step->call)),
            "windows read from a halo, and nothing else does but a map");
    return NULL;
}

static axis_set cut_axes(const struct pass *pass)
{
    axis_set cut = 0;
    for (int axis = 0; axis < pass->rank; axis++)
        cut |= pass->tile[axis] < pass->extent[axis] ? AXIS(axis) : 0;
    return cut;
}

static const char *check_step(const struct pass *pass, const struct step *step, int64_t *end)
{
    const axis_set cut = cut_axes(pass);
    axis_set consumed = 0;
    if (step->kind == STEP_FOLD || step->kind == STEP_GUFUNC)
        consumed = step->folded.set;
    else if (step->kind == STEP_MATMUL)
        consumed = step->inner_axes;
    REQUIRE(step->streamed ? consumed == pass->streamed : !(consumed & cut),
            "a fold, a product or a gufunc sees all of its axes");
    REQUIRE(!step->late || !(step->order.set & pass->streamed & cut),
            "a late step has no streamed axis");
    REQUIRE(step->offset >= *end, "buffers do not overlap");
    *end = step->offset + step_bytes(step, pass->tile);
    if (step_has_own_state(step)) {
        REQUIRE(step->state_offset >= *end, "buffers do not overlap");
        *end = step->state_offset + step_state_bytes(step, pass->tile);
    }
    REQUIRE(step->kind != STEP_LOAD || !step->access.is_resident ||
                pass->device->own.resident_bytes,
            "the device alone reads what is resident");
    const char *broken = step->kind == STEP_LOAD ? check_access(pass, &step->access) : NULL;
    for (int i = 0; i < step->arg_count && !broken; i++)
        broken = check_operand(pass, step, i);
    return broken;
}

/* Returns the first rule that the pass breaks, or NULL. */
static const char *check_pass(const struct pass *pass)
{
    const struct access *sink = &pass->sink;
    int64_t end = 0;
    for (int axis = 0; axis < pass->rank; axis++)
        REQUIRE(pass->tile[axis] >= 1 && pass->tile[axis] <= pass->extent[axis],
                "a tile lies within its loop");
    REQUIRE(!(pass->outer & pass->streamed) && !(cut_axes(pass) & ~pass->outer & ~pass->streamed),
            "an axis is outer, streamed or whole");
    FOR_EACH_AXIS (axis, pass->mirrored)
        REQUIRE(pass->tile[axis] == pass->tile[axis_next(pass->mirrored, 0)] &&
                    !store_is_ordered(sink->store),
                "mirrored tiles are square, and go to a sink that takes any box");
    for (int i = 0; i < pass->step_count; i++) {
        const char *broken = check_step(pass, pass->steps[i], &end);
        REQUIRE(!broken, broken);
    }
    REQUIRE(!sink->is_resident || pass->device->own.resident_bytes,
            "the device alone writes what is resident");
    REQUIRE(end <= pass->memory_bytes, "buffers lie within a worker's memory");
    REQUIRE(pass->result->dtype == sink->store->dtype &&
                pass->result->order.set == (pass->outer | (pass->scans ? pass->streamed : 0)),
            "the result has the sink's dtype and axes");
    for (int i = 0; sink->store->access == STORE_CHUNKED && i < sink->rank; i++) {
        const int axis = sink->coordinates[i].axis;
        REQUIRE(!(cut_axes(pass) & AXIS(axis)) || pass->tile[axis] % sink->store->chunk[i] == 0,
                "chunks are written whole");
    }
    for (const struct side_output *side = pass->sides; side < pass->sides + pass->side_count;
         side++) {
        const char *broken = check_access(pass, &side->sink);
        REQUIRE(!broken, broken);
        REQUIRE(side->step->dtype == side->sink.store->dtype &&
                    side->step->order.set == pass->result->order.set &&
                    !store_is_ordered(side->sink.store),
                "a further result has the first one's axes, and a sink that takes any box");
    }
    return check_access(pass, sink);
}

/* What has become of a store in the passes so far. */
struct history {
    const struct intermediate *intermediate;
    struct history *next_intact;
    bool is_intact, was_read;
};

struct audit {
    struct arena arena;
    struct table by_store;
    struct history *intact;
};

static struct history *history_of(struct audit *audit, const struct store *store)
{
    void **place = table_place(&audit->by_store, &audit->arena, (const void *)&store,
                               sizeof(const struct store *));
    if (place && !*place)
        *place = ARENA_NEW(&audit->arena, struct history, 1);
    return place ? *place : NULL;
}

static void note_writing(struct audit *audit, struct history *written)
{
    const struct intermediate *own = written->intermediate;
    if (!own || written->is_intact)
        return;
    for (struct history **link = &audit->intact; *link;) {
        const struct intermediate *other = (*link)->intermediate;
        (*link)->is_intact = other->scratch != own->scratch ||
                             other->offset >= own->offset + own->bytes ||
                             own->offset >= other->offset + other->bytes;
        if ((*link)->is_intact)
            link = &(*link)->next_intact;
        else
            *link = (*link)->next_intact;
    }
    written->is_intact = true;
    written->next_intact = audit->intact;
    audit->intact = written;
}

static tnsr_status fail_rule(int pass, const char *rule, tnsr_error *error)
{
    return fail_data(error, "a fault in tnsr's planner: pass %d breaks the rule that %s", pass + 1,
                     rule);
}

static tnsr_status audit_read(struct audit *audit, const struct plan *plan, int pass,
                              const struct store *store, bool on_device, tnsr_error *error)
{
    const struct gathered_recipe *gathered = gathered_store_recipe(store);
    struct history *history = history_of(audit, store);
    TRY_ALLOC(history, error);
    if (history->intermediate && (!history->is_intact || store == plan->passes[pass]->sink.store))
        return fail_rule(
            pass, "an intermediate is read after it is written, and before its room is used again",
            error);
    if (history->intermediate && (history->intermediate->scratch == &plan->on_device) != on_device)
        return fail_rule(pass, "the device alone reads what is resident", error);
    if (store->access == STORE_FORWARD && history->was_read)
        return fail_rule(pass, "a pipe is read once", error);
    history->was_read = true;
    if (gathered && gathered->list)
        TRY(audit_read(audit, plan, pass, gathered->list, false, error));
    return gathered ? audit_read(audit, plan, pass, gathered->table, on_device, error) : TNSR_OK;
}

static tnsr_status audit_stores(struct audit *audit, const struct plan *plan, tnsr_error *error)
{
    struct history *history;
    for (const struct intermediate *made = plan->intermediates; made; made = made->next) {
        history = history_of(audit, made->store);
        TRY_ALLOC(history, error);
        history->intermediate = made;
    }
    for (int p = 0; p < plan->pass_count; p++) {
        const struct pass *pass = plan->passes[p];
        history = history_of(audit, pass->sink.store);
        TRY_ALLOC(history, error);
        note_writing(audit, history);
        for (int s = 0; s < pass->step_count; s++)
            if (pass->steps[s]->kind == STEP_LOAD)
                TRY(audit_read(audit, plan, p, pass->steps[s]->access.store,
                               pass->steps[s]->access.is_resident, error));
    }
    return TNSR_OK;
}

tnsr_status plan_verify(const struct plan *plan, tnsr_error *error)
{
    for (int p = 0; p < plan->pass_count; p++) {
        const char *broken = check_pass(plan->passes[p]);
        if (broken)
            return fail_rule(p, broken, error);
    }
    struct audit audit = {0};
    const tnsr_status status = audit_stores(&audit, plan, error);
    arena_free(&audit.arena);
    return status;
}
