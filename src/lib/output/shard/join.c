/* For the last shard: makes the results read their values from what all the shards have written. */
#include "store/join.h"
#include "expr/partial.h"
#include "expr/views.h"
#include "output/compute.h"
#include "output/shard/shards.h"

/* A slot's rows follow each other from file to file. */
struct joined_slot {
    struct store store;
    struct join_layout layout;
    const struct shard_parts *parts;
    const struct slot *slot;
};

static const struct joined_slot *slot_of(const struct join_layout *layout)
{
    return CONTAINER_OF(layout, const struct joined_slot, layout);
}

static int64_t reach_of_shard(const struct join_layout *layout, int index)
{
    const struct cut *cut = &slot_of(layout)->slot->cut;
    return cut_start(cut, cut->first_shard + index + 1) - 1;
}

static void place_of_shard(const struct join_layout *layout, int index, struct box *place)
{
    const struct slot *slot = slot_of(layout)->slot;
    *place = box_of_whole(slot->shape.rank, slot->shape.dims);
    if (layout->axis == 0) {
        place->start[0] = cut_start(&slot->cut, slot->cut.first_shard + index);
        place->count[0] = reach_of_shard(layout, index) + 1 - place->start[0];
    }
}

static tnsr_status read_shard_in(const struct joined_slot *joined,
                                 const struct join_overlap *overlap, void *to,
                                 struct arena *scratch, tnsr_error *error)
{
    const struct slot *slot = joined->slot;
    const char *path =
        shard_parts_path(joined->parts, slot->cut.first_shard + overlap->index, "", scratch);
    const struct shape shape = shape_make(overlap->place.rank, overlap->place.count);
    struct box box = overlap->wanted;
    struct bytes bytes;
    struct store *store;

    TRY_ALLOC(path, error);
    TRY(location_of(path)->open(path, scratch, &bytes, &(struct location_status){0}, error));
    TRY(flat_store_open(&store, scratch, (struct flat_layout){&bytes, slot->offset}, slot->dtype,
                        &shape, error));
    box.dims = shape.dims;
    if (box.rank > 0)
        box.start[0] -= overlap->place.start[0];
    return store->read(store, &box, to, error);
}

/* A file is open only for one read, as there may be more than a process may have open. */
static tnsr_status read_shard(struct join_layout *layout, const struct join_overlap *overlap,
                              void *to, tnsr_error *error)
{
    struct arena scratch = {0};
    const tnsr_status status = read_shard_in(slot_of(layout), overlap, to, &scratch, error);
    arena_free(&scratch);
    return status;
}

static tnsr_status read_slot(struct store *store, const struct box *box, void *to,
                             tnsr_error *error)
{
    return join_read(&((struct joined_slot *)store)->layout, box, dtype_size(store->dtype), to,
                     error);
}

static struct node *slot_node(struct graph *graph, const struct shard_parts *parts,
                              const struct slot *slot)
{
    enum { OPENING_NANOSECONDS = 5000 };
    struct joined_slot *joined = graph_alloc(graph, 1, sizeof *joined);

    if (!joined)
        return NULL;
    *joined = (struct joined_slot){{.read = read_slot,
                                    .dtype = slot->dtype,
                                    .shape = *SHAPE_OF(&slot->shape),
                                    .access = STORE_FILE,
                                    .cost = COST_OF_FILE,
                                    .label = parts->top},
                                   {(int)slot->cut.shard_count, slot->shape.rank > 0 ? 0 : -1,
                                    reach_of_shard, place_of_shard, read_shard},
                                   parts,
                                   slot};
    joined->store.cost.latency += OPENING_NANOSECONDS;
    return graph_source(graph, &joined->store, slot->dtype, &joined->store.shape);
}

struct reading {
    struct builder builder;
    const struct shard_parts *parts;
    const struct share *share;
};

static tnsr_status build_reading(struct session *session, const struct builder *builder,
                                 struct node **nodes)
{
    const struct reading *r = (const struct reading *)builder;
    const struct share *share = r->share;
    const struct tensor_entry *entry = &share->result->entry;
    struct graph *graph = &session->graph;
    struct bindings read = {graph_alloc(graph, share->slot_count, sizeof *read.items),
                            share->slot_count};
    TRY_NODE(session, read.items);
    for (int i = 0; i < read.count; i++) {
        read.items[i].name = share->slots[i].name;
        read.items[i].node = slot_node(graph, r->parts, &share->slots[i]);
        TRY_NODE(session, read.items[i].node);
    }
    if (share->reduction)
        *nodes = partial_merge(graph, share->reduction, read);
    else if (read.count)
        *nodes = read.items->node;
    else
        *nodes = view_zeros(graph, entry->dtype, SHAPE_OF(&entry->shape));
    TRY_NODE(session, *nodes);
    return TNSR_OK;
}

static tnsr_status list_members(const struct division *d, const struct slot *slot,
                                struct write_request *request)
{
    struct session *session = d->session;
    const struct cut *cut = &slot->cut;
    struct member *members = ARENA_NEW(&session->arena, struct member, cut->shard_count);
    struct shape shape = *SHAPE_OF(&slot->shape);
    TRY_ALLOC(members, session->error);
    request->members = members;
    for (int64_t shard = cut->first_shard; request->member_count < cut->shard_count; shard++) {
        struct member *member = &members[request->member_count++];
        *member = (struct member){shard_store_path(d, shard), slot->name};
        shape.dims[0] = cut_start(cut, shard + 1) - cut_start(cut, shard);
        TRY_ALLOC(member->path, session->error);
        TRY(extents_keep(&member->shape, &session->arena, &shape, session->error));
    }
    return TNSR_OK;
}

static tnsr_status join_share(const struct division *d, const struct share *share)
{
    struct session *session = d->session;
    struct result *result = share->result;
    const struct node *described = result->node;
    result->node = NULL;
    result->builder = NULL;
    result->quantises_to = NULL;
    if (share->is_in_store)
        return list_members(d, share->slots, &result->request);
    /* A reduction's nodes are this session's, so it must not pass for small. */
    const struct reading own = {
        {build_reading, 1, share->reduction ? SHAPE_MAX_COUNT : 0}, &d->parts, share};
    result->builder = arena_copy(&session->arena, &own, 1, sizeof own);
    TRY_ALLOC(result->builder, session->error);
    result->keeps_dtype = true;
    result->dtype = (struct given_dtype){true, result->entry.dtype};
    if (!described)
        return TNSR_OK;
    /* Pictures and patches need a node. */
    struct node *node;
    TRY(compute_build(session, &share->result, &node));
    node->axes = described->axes;
    result->node = node;
    result->builder = NULL;
    return TNSR_OK;
}

tnsr_status shards_join(const struct division *d)
{
    for (const struct share *first = d->shares, *end; first < d->shares + d->count; first = end) {
        bool is_shared = false;
        end = first + result_group_size(first->result);
        for (const struct share *share = first; share < end; share++)
            is_shared |= share->slot_count > 0;
        for (const struct share *share = first; is_shared && share < end; share++)
            TRY(join_share(d, share));
    }
    return TNSR_OK;
}
