/* One shard's work: writes its part and, if it is the last, joins them all. */
#include "output/shard/shards.h"

#include <inttypes.h>

#include "base/text.h"
#include "expr/partial.h"
#include "expr/views.h"
#include "formats/formats.h"
#include "output/collect.h"
#include "output/compute.h"

static tnsr_status create_slot(struct writer *writer, int index, struct arena *arena,
                               struct store **store, tnsr_error *error)
{
    const struct tensor_entry *entry = writer->entries[index];
    return flat_store_open(store, arena, (struct flat_layout){writer->bytes, entry->location},
                           entry->dtype, SHAPE_OF(&entry->shape), error);
}

/* It has no header, as whoever reads it has worked out the same division. */
static const struct format format_part = {
    .name = "part", .title = "a shard's part", .create_store = create_slot};

/* What this shard computes of one result group. */
struct own_builder {
    struct builder builder;
    const struct share *shares;
    int share_count;
    int64_t shard;
};

static int64_t rows_of(const struct slot *slot, int64_t shard)
{
    return cut_start(&slot->cut, shard + 1) - cut_start(&slot->cut, shard);
}

static tnsr_status build_own(struct session *session, const struct builder *builder,
                             struct node **nodes)
{
    const struct own_builder *own = (const struct own_builder *)builder;
    struct graph *graph = &session->graph;
    struct result **results = graph_alloc(graph, own->share_count, sizeof(struct result *));
    struct node **whole = graph_alloc(graph, own->share_count, sizeof(struct node *));
    TRY_NODE(session, results && whole);
    for (int i = 0; i < own->share_count; i++)
        results[i] = own->shares[i].result;
    TRY(compute_build(session, results, whole));
    for (int i = 0; i < own->share_count; i++) {
        const struct share *share = &own->shares[i];
        struct bindings state = {&(struct binding){NULL, whole[i]}, 1};
        if (share->slot_count == 0 || rows_of(share->slots, own->shard) == 0)
            continue;
        const struct cut *cut = share->reduction ? &share->input : &share->slots->cut;
        const int64_t first = cut_start(cut, own->shard), end = cut_start(cut, own->shard + 1);
        if (share->reduction) {
            TRY_NODE(session, partial_state(graph, share->reduction, first, end, &state));
        } else if (end - first < cut->rows) {
            state.items->node = view_range(graph, whole[i], 0, first, end);
            TRY_NODE(session, state.items->node);
        }
        for (int k = 0; k < state.count; k++)
            *nodes++ = state.items[k].node;
    }
    return TNSR_OK;
}

static tnsr_status add_piece(const struct division *d, const struct share *share,
                             const struct slot *slot, struct own_builder *own,
                             struct results *pieces)
{
    struct session *session = d->session;
    const struct tensor_entry *whole = &share->result->entry;
    struct destination_name *destination = ARENA_NEW(&session->arena, struct destination_name, 1);
    struct shape shape = *SHAPE_OF(&slot->shape);
    struct result *piece;
    TRY_ALLOC(destination, session->error);
    *destination = (struct destination_name){d->target->ref.file,
                                             d->target->format->is_container ? whole->name : NULL};
    TRY(collect_result(session, pieces, &piece));
    *piece = (struct result){{slot->name, .dtype = slot->dtype, .location = slot->offset,
                              .layout = layout_nd, .storage.chunk = whole->storage.chunk,
                              .storage.zarr_shard = whole->storage.zarr_shard,
                              .storage.filters = whole->storage.filters,
                              .storage.filter_count = whole->storage.filter_count},
                             .builder = &own->builder,
                             .dtype = {true, slot->dtype},
                             .keeps_dtype = true,
                             .is_cast = true,
                             .is_checked = true,
                             .destination = destination};
    own->builder.count++;
    shape.dims[0] = rows_of(slot, own->shard);
    return extents_keep(&piece->entry.shape, &session->arena, &shape, session->error);
}

/* The first of `pieces` is for the part's file, and the second for its store. */
static tnsr_status list_pieces(const struct division *d, int64_t shard, struct results pieces[2])
{
    struct session *session = d->session;
    for (const struct share *first = d->shares, *end; first < d->shares + d->count; first = end) {
        const struct result *lead = first->result;
        struct own_builder *own = NULL;
        /* Nodes that are built already are this session's, so they must not pass for small. */
        const struct own_builder model = {
            {build_own, 0, lead->node ? SHAPE_MAX_COUNT : result_input_bytes(lead)},
            first,
            result_group_size(lead),
            shard};
        end = first + model.share_count;
        for (const struct share *share = first; share < end; share++) {
            for (int i = 0; i < share->slot_count && rows_of(share->slots, shard) > 0; i++) {
                own = own ? own : arena_copy(&session->arena, &model, 1, sizeof model);
                TRY_ALLOC(own, session->error);
                TRY(add_piece(d, share, &share->slots[i], own, &pieces[share->is_in_store]));
            }
        }
    }
    return TNSR_OK;
}

static tnsr_status write_pieces(struct session *session, const char *path,
                                const struct format *format, struct results *pieces)
{
    struct outfile *empty;
    TRY_ALLOC(path, session->error);
    /* It is flushed, or a machine that went down could leave one with holes. */
    const struct target target = {{path}, format, format, .force = true, .sync = true};
    if (pieces->count > 0)
        return write_results(session, &target, pieces);
    if (format != &format_part || session->settings->explain)
        return TNSR_OK;
    TRY(outfile_open(&empty, &session->arena, path, NULL, session->error));
    return outfile_publish(empty, false, NULL, session->error);
}

/* The file comes last, since it says that the part is there. Neither replaces an input. */
static tnsr_status write_part(const struct division *d)
{
    struct session *session = d->session;
    const int64_t shard = session->settings->joint.index;
    struct results pieces[2] = {0};

    TRY(list_pieces(d, shard, pieces));
    TRY(write_pieces(session, shard_store_path(d, shard), format_of_members, &pieces[1]));
    session->inputs->output_is_published = false;
    TRY(write_pieces(session, shard_parts_path(&d->parts, shard, "", &session->arena), &format_part,
                     &pieces[0]));
    session->inputs->output_is_published = false;
    return TNSR_OK;
}

static tnsr_status check_output(struct session *session, const struct target *target)
{
    struct location_status status;
    const char *path = target->ref.file;
    if (text_starts_with(path, "/dev/std") || text_starts_with(path, "/dev/fd/") ||
        (location_look(path, &status) && status.kind != LOCATION_FILE &&
         status.kind != LOCATION_FOLDER))
        return with_hint(
            fail_usage(session->error, "%s: shards cannot make a pipe or a device together", path),
            session->error, "name a file, or put {shard} in the name");
    return TNSR_OK;
}

/* Their shards have ended well, and nothing else would say that the output is not made. */
static tnsr_status fail_lost(struct session *session, const struct target *target,
                             const struct lost_parts *lost)
{
    return with_hint(fail_data(session->error,
                               "%s: its waiting parts came from another command, other inputs or "
                               "another N, and are replaced",
                               target->ref.file),
                     session->error, "this shard's part is kept; run these shards again: %s",
                     lost->shards);
}

tnsr_status shards_save(struct session *session, const struct target *target,
                        struct results *results)
{
    const struct job_shard own = session->settings->joint;
    struct division *d = ARENA_NEW(&session->arena, struct division, 1);
    int64_t present;
    bool joins;
    TRY_ALLOC(d, session->error);
    *d = (struct division){session, target, .parts = {target->ref.file, .count = own.count}};
    TRY(check_output(session, target));
    TRY(shards_divide(d, results));
    TRY(shards_digest(d));
    TRY(shard_parts_locate(&d->parts, &session->arena, session->error));
    if (session->settings->explain)
        return write_part(d);
    struct lost_parts lost = {0};
    TRY(shard_parts_prepare(&d->parts, own.index, &session->arena, &lost, session->error));
    const tnsr_status status = write_part(d);
    if (status != TNSR_CANCELLED && shard_parts_are_gone(&d->parts) &&
        shard_parts_have_rival(&d->parts)) {
        *session->error = (tnsr_error){0};
        return with_hint(fail_data(session->error,
                                   "%s: a shard of another command, other inputs or another N has "
                                   "replaced this one's part",
                                   target->ref.file),
                         session->error, "run shard %" PRId64 " again", own.index);
    }
    if (status == TNSR_ERROR_DATA && shard_parts_are_gone(&d->parts)) {
        notify(&session->notifier,
               "warning: %s: this shard's part is not kept, as another joined the parts meanwhile",
               target->ref.file);
        session->inputs->output_is_published = true;
        return session->error->status = TNSR_OK;
    }
    TRY(status);
    TRY(shard_parts_claim(&d->parts, own.index, &session->arena, &present, &joins, session->error));
    notify_verbose(&session->notifier, "%s: %" PRId64 " of %" PRId64 " parts are there%s",
                   target->ref.file, present, own.count, joins ? ", so this shard joins them" : "");
    /* An input may be the output, which another shard may now replace. */
    session->inputs->output_is_published = !joins;
    if (session->inputs->output_is_published)
        return lost.has_any && present < own.count ? fail_lost(session, target, &lost) : TNSR_OK;
    TRY(shards_join(d));
    if (save_prepared(session, target, results) != TNSR_OK)
        return with_hint(session_failure(session), session->error,
                         "the parts stay in %s, and this shard joins them when it is run again",
                         d->parts.top);
    shard_parts_remove(&d->parts, &session->arena);
    return TNSR_OK;
}
