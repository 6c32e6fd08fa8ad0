#include "engine/stacked.h"

#include "base/sizes.h"

enum { SMALL_BYTES = 4 << 20, SESSION_MEMORY = 16 << 20 };

struct stacked {
    struct store store;
    struct session model; /* a copy, which the progress does not change */
    part_builder *build;
    const void *context;
    int64_t part[TNSR_MAX_RANK];
};

bool stacked_suits(const struct session *session, int64_t input_bytes, int64_t result_bytes)
{
    const struct settings *settings = &session->settings;
    return max64(input_bytes, result_bytes) <= min64(SMALL_BYTES, settings->memory / 64) &&
           result_bytes > 0 && !session->streams && !settings->explain && !settings->verbose &&
           settings->device.kind != DEVICE_VULKAN;
}

static tnsr_status read_part(const struct stacked *s, struct session *own, const struct box *part,
                             const struct box *box, char *to)
{
    const int size = dtype_size(s->store.dtype);
    struct box common;
    box_intersect(box, part, &common);
    const int64_t offset = box_equal(&common, part) ? box_offset_of_run(box, part) : -1;
    char *memory =
        offset >= 0 ? to + offset * size : arena_alloc(&own->arena, box_count(part), (size_t)size);
    TRY_ALLOC(memory, own->error);
    TRY(engine_to_memory(own, s->build(own, s->context, part->start[0]), memory));
    if (offset < 0)
        box_copy_common(box, to, part, memory, size);
    return TNSR_OK;
}

static tnsr_status stacked_read(struct store *store, const struct box *box, void *to,
                                tnsr_error *error)
{
    const struct stacked *s = (const struct stacked *)store;
    struct box part = box_first_cell(box, s->part);
    tnsr_status status;
    do {
        struct session own;
        session_branch(&own, &s->model, min64(s->model.settings.memory / 16, SESSION_MEMORY),
                       error);
        own.notifier.has_warned = true;
        status = read_part(s, &own, &part, box, to);
        arena_free(&own.arena);
    } while (status == TNSR_OK && box_next_cell(box, &part));
    return status;
}

struct node *stacked_node(struct session *session, const struct node *part, int64_t count,
                          part_builder *build, const void *context)
{
    struct stacked *s = graph_alloc(&session->graph, 1, sizeof *s);
    if (!s)
        return NULL;
    *s = (struct stacked){{.read = stacked_read,
                           .dtype = part->held,
                           .shape = node_shape(part),
                           .access = STORE_CHUNKED,
                           .pace = PACE_OF_MEMORY,
                           .chunk = s->part,
                           .label = "the stacked results"},
                          *session,
                          build,
                          context};
    COPY_ITEMS(s->part, part->dims, part->rank);
    s->store.shape.dims[0] = count;
    return graph_retype(&session->graph,
                        graph_source(&session->graph, &s->store, part->held, &s->store.shape),
                        part->dtype);
}
