/* Makes a concatenation a join store, so that it is read inside a pass like any source. A part is
 * a box of a source, or else a little element-wise work that is done as the part is read. */
#include "base/sizes.h"
#include "plan/planner.h"
#include "store/join.h"

/* Each read of a computed part plans it anew, so it must be small. */
enum { MOST_COMPUTED_NODES = 256 };

struct computed_store {
    struct store store;
    const struct evaluator *evaluator;
    const struct node *node;
    struct store **sources;
    int source_count;
};

static tnsr_status computed_read(struct store *store, const struct box *box, void *to,
                                 tnsr_error *error)
{
    const struct computed_store *computed = (struct computed_store *)store;
    struct node *whole = (struct node *)computed->node;
    struct coordinate at[TNSR_MAX_RANK];
    for (int i = 0; i < box->rank; i++)
        at[i] = (struct coordinate){i, box->start[i], box->step[i]};
    const struct node view = {.kind = NODE_VIEW,
                              .depth = whole->depth + 1,
                              .rank = box->rank,
                              .dims = box->count,
                              .stored_type = whole->stored_type,
                              .arg_count = 1,
                              .args = &whole,
                              .view = at};
    return computed->evaluator->run(computed->evaluator, &view, to, error);
}

static tnsr_status computed_acquire(struct store *store, tnsr_error *error)
{
    const struct computed_store *computed = (struct computed_store *)store;
    for (int i = 0; i < computed->source_count; i++) {
        const tnsr_status status = store_acquire(computed->sources[i], error);
        while (status != TNSR_OK && i > 0)
            store_release(computed->sources[--i]);
        TRY(status);
    }
    return TNSR_OK;
}

static void computed_release(struct store *store)
{
    const struct computed_store *computed = (struct computed_store *)store;
    for (int i = 0; i < computed->source_count; i++)
        store_release(computed->sources[i]);
}

/* Parts that share chunks would each decode them. The sweep sees to those, as it sees every use. */
static bool claim(struct shared_node *source, const void *part)
{
    const bool is_free =
        !source->claimant || source->claimant == part || !store_is_ordered(source->store);
    source->claimant = part;
    return is_free;
}

struct walk {
    const void *part;
    int visited, source_count;
    struct store *sources[MOST_COMPUTED_NODES];
};

static bool find_sources(struct walk *walk, struct shared_node *shared)
{
    const struct node *node = shared->node;
    if (walk->visited++ == MOST_COMPUTED_NODES)
        return false;
    if (node->kind == NODE_SOURCE) {
        bool is_listed = false;
        for (int i = 0; i < walk->source_count; i++)
            is_listed |= walk->sources[i] == shared->store;
        if (!is_listed)
            walk->sources[walk->source_count++] = shared->store;
        return shared->store->access != STORE_FORWARD && claim(shared, walk->part);
    }
    bool is_plain = node->kind == NODE_CONSTANT || node->kind == NODE_INDEX ||
                    node->kind == NODE_MAP || node->kind == NODE_VIEW;
    for (int i = 0; is_plain && i < node->arg_count; i++)
        is_plain = find_sources(walk, shared->args[i]);
    return is_plain;
}

tnsr_status joining_open_computed(struct store **out, struct planner *planner,
                                  struct shared_node *const *part)
{
    const struct shared_node *shared = *part;
    struct walk walk = {.part = (const void *)part};
    *out = NULL;
    if (!planner->request.evaluator || !find_sources(&walk, *part))
        return TNSR_OK;
    struct computed_store *computed = ARENA_NEW(planner->arena, struct computed_store, 1);
    TRY_ALLOC(computed, planner->error);
    *computed = (struct computed_store){
        .store = {.read = computed_read,
                  .acquire = computed_acquire,
                  .release = computed_release,
                  .dtype = shared->node->stored_type,
                  .shape = node_shape(shared->node),
                  .access = shared->reads_chunks ? STORE_CHUNKED : STORE_FILE,
                  .cost = COST_OF_FILE,
                  .chunk = shared->reads_chunks ? shared->grain : NULL,
                  .label = "a computed part"},
        .evaluator = planner->request.evaluator,
        .node = shared->node,
        .sources = arena_copy(planner->arena, (const void *)walk.sources, walk.source_count,
                              sizeof(struct store *)),
        .source_count = walk.source_count};
    TRY_ALLOC(computed->sources, planner->error);
    for (int i = 0; i < walk.source_count; i++)
        computed->store.open_bytes += walk.sources[i]->open_bytes;
    *out = &computed->store;
    return TNSR_OK;
}

/* The source that the part is a box of, with its axes in their order; NULL if there is none. */
static struct store *find_box(struct shared_node *const *part, struct box *taken)
{
    struct shared_node *shared = *part;
    struct coordinate at[TNSR_MAX_RANK] = {0};
    struct index_map_scratch room;
    const int64_t *counts = shared->node->dims;
    bool is_shared = shared->users > 1;
    for (int i = 0; i < shared->node->rank; i++)
        at[i] = (struct coordinate){counts[i] > 1 ? i : -1, 0, counts[i] > 1};
    for (; shared->node->kind == NODE_VIEW; is_shared |= (shared = shared->args[0])->users > 1) {
        const struct index_map index_map = index_map_of_node(shared->node, at);
        index_map_of_operand(shared->node, &index_map, 0, &room);
        COPY_ITEMS(at, room.at, room.index_map.rank);
    }
    if (!shared->store || (is_shared && shared->store->access == STORE_FORWARD))
        return NULL;
    *taken = box_of_whole(shared->store->shape.rank, shared->store->shape.dims);
    for (int i = 0, previous = -1; i < taken->rank; previous = (int)max64(previous, at[i++].axis)) {
        if (at[i].axis >= 0 && (at[i].axis < previous || at[i].step < 0))
            return NULL;
        taken->start[i] = at[i].start;
        taken->step[i] = max64(at[i].step, 1);
        taken->count[i] = at[i].axis < 0 ? 1 : counts[at[i].axis];
    }
    return box_count(taken) == node_count((*part)->node) && claim(shared, (const void *)part)
               ? shared->store
               : NULL;
}

tnsr_status joining_try(struct planner *planner, struct shared_node *shared)
{
    const struct node *node = shared->node;
    const int axis = node->concat_axis;
    struct join_recipe recipe = {.dtype = node->stored_type, .shape = node_shape(node)};
    struct box place = box_of_whole(node->rank, node->dims), taken;
    for (int i = 0; i < node->arg_count; place.start[axis] += node->args[i++]->dims[axis]) {
        place.count[axis] = node->args[i]->dims[axis];
        if (place.count[axis] == 0)
            continue;
        struct store *part = find_box(&shared->args[i], &taken);
        if (!part) {
            taken = box_of_whole(node->rank, node->args[i]->dims);
            TRY(joining_open_computed(&part, planner, &shared->args[i]));
        }
        if (!part)
            return TNSR_OK;
        TRY(join_add(&recipe, planner->arena, &place, part, &taken, planner->error));
    }
    const char *label = arena_printf(planner->arena, "a join of %d parts", recipe.count);
    TRY_ALLOC(label, planner->error);
    TRY(join_store_open(&shared->store, planner->arena, &recipe, label, planner->error));
    if (shared->store && join_store_reopens(shared->store))
        shared->store = NULL;
    return TNSR_OK;
}
