/* The rows of a slot follow each other from part to part, so to a store they are one run of bytes.
 */
#include "engine/compute.h"
#include "engine/shards.h"
#include "expr/partial.h"
#include "expr/views.h"

struct joined_bytes {
    struct bytes bytes;
    const struct parts *parts;
    const struct slot *slot;
};

static int64_t shard_of_row(const struct cut *cut, int64_t row)
{
    int64_t low = cut->first_shard;
    for (int64_t high = low + cut->shard_count - 1; low < high;) {
        const int64_t middle = low + (high - low) / 2;
        if (cut_start(cut, middle + 1) <= row)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* A part is open only for one read, as there may be more than a process may have open files. */
static tnsr_status read_part(const struct parts *parts, int64_t shard, int64_t offset, void *to,
                             int64_t count, tnsr_error *error)
{
    struct arena scratch = {0};
    struct bytes bytes;
    const char *path = parts_path(parts, shard, "", &scratch);
    tnsr_status status =
        path ? location_of(path)->open(path, &scratch, &bytes, &(struct location_status){0}, error)
             : fail_memory(error);
    if (status == TNSR_OK)
        status = bytes.read(&bytes, offset, to, count, error);
    arena_free(&scratch);
    return status;
}

static tnsr_status read_joined(struct bytes *bytes, int64_t offset, void *to, int64_t count,
                               tnsr_error *error)
{
    const struct joined_bytes *joined = (struct joined_bytes *)bytes;
    const struct slot *slot = joined->slot;
    const int64_t row_bytes = slot_row_bytes(slot);
    for (int64_t at = offset, taken; at < offset + count; at += taken) {
        const int64_t shard = shard_of_row(&slot->cut, at / row_bytes);
        taken = min64(offset + count, cut_start(&slot->cut, shard + 1) * row_bytes) - at;
        TRY(read_part(joined->parts, shard,
                      slot->offset + at - cut_start(&slot->cut, shard) * row_bytes,
                      (char *)to + (at - offset), taken, error));
    }
    return TNSR_OK;
}

static struct node *slot_node(struct graph *graph, const struct parts *parts,
                              const struct slot *slot)
{
    enum { OPENING_NANOSECONDS = 5000 };
    struct joined_bytes *joined = graph_alloc(graph, 1, sizeof *joined);
    struct store *store;
    if (!joined)
        return NULL;
    *joined = (struct joined_bytes){{.read = read_joined,
                                     .access = BYTES_FILE,
                                     .pace = PACE_OF_FILE,
                                     .label = parts->top,
                                     .fd = -1},
                                    parts,
                                    slot};
    joined->bytes.pace.latency += OPENING_NANOSECONDS;
    return flat_store_open(&store, graph->arena, (struct flat_layout){&joined->bytes}, slot->dtype,
                           SHAPE_OF(&slot->shape), graph->error) == TNSR_OK
               ? graph_source(graph, store, slot->dtype, &store->shape)
               : NULL;
}

struct reading {
    struct work work;
    const struct parts *parts;
    const struct share *share;
};

static tnsr_status build_reading(struct session *session, const struct work *work,
                                 struct node **nodes)
{
    const struct reading *r = (const struct reading *)work;
    const struct share *share = r->share;
    const struct tensor_entry *entry = &share->result->entry;
    struct graph *graph = &session->graph;
    struct bindings read = {graph_alloc(graph, share->slot_count, sizeof *read.items),
                            share->slot_count};
    TRY_NODE(session, read.items);
    for (int i = 0; i < read.count; i++) {
        read.items[i].name = share->slots[i].name;
        TRY_NODE(session, read.items[i].node = slot_node(graph, r->parts, &share->slots[i]));
    }
    TRY_NODE(session, *nodes = share->reduction ? partial_merge(graph, share->reduction, read)
                               : read.count
                                   ? read.items->node
                                   : view_zeros(graph, entry->dtype, SHAPE_OF(&entry->shape)));
    return TNSR_OK;
}

static tnsr_status list_members(const struct division *d, const struct slot *slot,
                                struct tensor_entry *entry)
{
    struct session *session = d->session;
    const struct cut *cut = &slot->cut;
    struct member *members = ARENA_NEW(&session->arena, struct member, cut->shard_count);
    struct shape shape = *SHAPE_OF(&slot->shape);
    TRY_ALLOC(entry->members = members, session->error);
    for (int64_t shard = cut->first_shard; entry->member_count < cut->shard_count; shard++) {
        struct member *member = &members[entry->member_count++];
        *member = (struct member){parts_path(&d->parts, shard, STORE_ENDING, &session->arena),
                                  slot->name};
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
    result->work = NULL;
    if (share->is_in_store)
        return list_members(d, share->slots, &result->entry);
    /* A reduction's nodes are this session's, so it must not pass for small. */
    const struct reading own = {
        {build_reading, 1, share->reduction ? SHAPE_MAX_COUNT : 0}, &d->parts, share};
    TRY_ALLOC(result->work = arena_copy(&session->arena, &own, 1, sizeof own), session->error);
    result->keeps_dtype = true;
    result->dtype = (struct given_dtype){true, result->entry.dtype};
    if (!described)
        return TNSR_OK;
    /* Pictures and patches need a node. */
    struct node *node;
    TRY(compute_build(session, &share->result, &node));
    node->axes = described->axes;
    result->node = node;
    result->work = NULL;
    return TNSR_OK;
}

tnsr_status shards_join(const struct division *d)
{
    for (const struct share *first = d->shares, *end; first < d->shares + d->count; first = end) {
        bool is_shared = false;
        end = first + result_company(first->result);
        for (const struct share *share = first; share < end; share++)
            is_shared |= share->slot_count > 0;
        for (const struct share *share = first; is_shared && share < end; share++)
            TRY(join_share(d, share));
    }
    return TNSR_OK;
}
