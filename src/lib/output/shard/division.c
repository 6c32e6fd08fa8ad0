/* Which shard computes what, and where in its part that lies. */
#include "expr/axes/axes.h"
#include "expr/partial.h"
#include "output/compute.h"
#include "output/shard/shards.h"

/* Among several tensors, one below this size goes whole to one shard. */
enum { LEAST_SPLIT_BYTES = 1 << 20 };

static struct cut cut_among_all(const struct division *d, int64_t rows, int64_t grain)
{
    return (struct cut){rows, grain, 0, min64(d->parts.count, ceil_div(rows, grain))};
}

/* A chunk of the input that two shards shared would be decoded by both. */
static int64_t grain_of(const struct division *d, const struct node *node)
{
    const int64_t chunk = node && node->axes ? node->axes[0].chunk : 0;
    return chunk > 0 && node->dims[0] / chunk >= d->parts.count ? chunk : 1;
}

static tnsr_status share_input(struct division *d, struct share *share)
{
    struct session *session = d->session;
    const struct node *x = share->reduction->x;
    struct bindings state;
    const bool goes_by_rows = partial_goes_by_rows(share->reduction);
    share->input = goes_by_rows ? cut_among_all(d, share->reduction->result->dims[0], 1)
                                : cut_among_all(d, x->dims[0], grain_of(d, x));
    TRY_NODE(session,
             partial_state(&session->graph, share->reduction, 0, share->input.rows, &state));
    share->slots = ARENA_NEW(&session->arena, struct slot, state.count);
    TRY_ALLOC(share->slots, session->error);
    for (share->slot_count = 0; share->slot_count < state.count; share->slot_count++) {
        const struct binding *item = &state.items[share->slot_count];
        struct slot *slot = &share->slots[share->slot_count];
        struct shape shape = node_shape(item->node);
        shape.dims[0] = goes_by_rows ? share->input.rows : share->input.shard_count;
        *slot = (struct slot){item->name, item->node->stored_type,
                              .cut = cut_among_all(d, shape.dims[0], 1)};
        TRY(extents_keep(&slot->shape, &session->arena, &shape, session->error));
    }
    return TNSR_OK;
}

/* `owner` is -1 where its rows are shared. */
static tnsr_status share_values(struct division *d, struct share *share, int64_t owner)
{
    struct session *session = d->session;
    struct tensor_entry *entry = &share->result->entry;
    struct slot *slot = share->slots =
        ARENA_NEW(&session->arena, struct slot, share->slot_count = 1);
    TRY_ALLOC(slot, session->error);
    *slot = (struct slot){NULL, entry->dtype, entry->shape};
    const int64_t rows = entry->shape.rank ? entry->shape.dims[0] : 1;
    if (share->is_in_store) {
        TRY(d->target->format->settle_chunk(entry, d->target->ref.file, &session->arena,
                                            session->error));
        slot->name = arena_printf(&session->arena, "%d", (int)(share - d->shares));
        TRY_ALLOC(slot->name, session->error);
    }
    if (owner >= 0 || entry->shape.rank == 0)
        slot->cut = (struct cut){rows, rows, max64(owner, 0), 1};
    else if (share->is_in_store)
        slot->cut = cut_among_all(d, rows, entry_file_grid(entry)[0]);
    else
        slot->cut = cut_among_all(d, rows, grain_of(d, share->result->node));
    return TNSR_OK;
}

/* Results that are computed together are shared alike. */
struct result_group {
    int first, count;
    enum { LEFT_TO_LAST, SHARED_WHOLE, SHARED_BY_ROWS } way;
    double weight;
    bool is_in_store;
};

/* How the result group that begins there is shared. What costs nothing to compute is left to the
 * last shard. Under --each, and for small copies, a group goes whole to one shard; all else is cut
 * by rows. */
static struct result_group group_at(const struct division *d, const struct results *results,
                                    int first)
{
    const struct result *lead = results->items[first];
    struct result_group c = {first, result_group_size(lead), SHARED_WHOLE,
                             .is_in_store = d->target->format->settle_chunk &&
                                            !settings_patch(d->session->settings)};
    bool splits = results->count == 1;
    for (int i = first; i < first + c.count; i++) {
        const struct result *result = results->items[i];
        const int64_t bytes = entry_bytes(&result->entry);
        c.weight += (double)bytes;
        c.is_in_store &= !result->reduction && result->entry.shape.rank > 0 && bytes > 0;
        splits |= bytes >= LEAST_SPLIT_BYTES || result->reduction;
    }
    if (results->is_each && lead->builder)
        c.weight += (double)lead->builder->input_bytes;
    if (c.weight == 0 || lead->request.is_copied ||
        (c.count == 1 && results->count > 1 && entry_names_its_axis(&lead->entry)))
        c.way = LEFT_TO_LAST;
    else if (!results->is_each && (splits || lead->builder))
        c.way = SHARED_BY_ROWS;
    return c;
}

static tnsr_status share_group(struct division *d, const struct result_group *c, int64_t owner)
{
    for (int i = c->first; i < c->first + c->count && c->way != LEFT_TO_LAST; i++) {
        struct share *share = &d->shares[i];
        if (ELEMENT_COUNT(&share->result->entry.shape) == 0)
            continue;
        share->is_in_store = c->is_in_store;
        share->reduction = share->result->reduction;
        TRY(share->reduction ? share_input(d, share) : share_values(d, share, owner));
    }
    return TNSR_OK;
}

/* What all shards have comes first, at one offset for all. The rest follows in its owner's file. */
static void place_slots(const struct division *d)
{
    int64_t common = 0, own = 0, owner = -1;
    for (int pass = 0; pass < 2; pass++) {
        for (const struct share *share = d->shares; share < d->shares + d->count; share++) {
            for (struct slot *slot = share->slots; slot < share->slots + share->slot_count;
                 slot++) {
                const struct cut *cut = &slot->cut;
                if (share->is_in_store || (cut->first_shard > 0) != pass)
                    continue;
                own = cut->first_shard == owner ? own : 0;
                owner = cut->first_shard;
                slot->offset = common + own;
                *(pass ? &own : &common) += cut_start(cut, owner + 1) * slot_row_bytes(slot);
            }
        }
    }
}

tnsr_status shards_divide(struct division *d, const struct results *results)
{
    struct session *session = d->session;
    const struct result *first = results->items[0];
    double total = 0, before = 0;
    if (!results->is_collection && first->entry.shape.rank == 0 && !first->reduction)
        return fail_usage(session->error,
                          "--shard: the result is a scalar, which has no axis to split");
    d->shares = ARENA_NEW(&session->arena, struct share, d->count = results->count);
    TRY_ALLOC(d->shares, session->error);
    for (int i = 0; i < results->count; i++)
        d->shares[i].result = results->items[i];
    for (int i = 0; i < results->count; i += result_group_size(results->items[i])) {
        const struct result_group c = group_at(d, results, i);
        total += c.way == SHARED_WHOLE ? c.weight : 0;
    }
    /* Whole tensors are dealt out in runs of equal weight. */
    for (int i = 0; i < results->count; i += result_group_size(results->items[i])) {
        const struct result_group c = group_at(d, results, i);
        const bool is_whole = c.way == SHARED_WHOLE;
        const double share = is_whole ? (before + c.weight / 2) / total : 0;
        before += is_whole ? c.weight : 0;
        TRY(share_group(
            d, &c,
            is_whole ? min64((int64_t)(share * (double)d->parts.count), d->parts.count - 1) : -1));
    }
    place_slots(d);
    return TNSR_OK;
}
