#include "engine/memory.h"

static tnsr_status tensor_store(struct session *session, const tnsr_tensor *tensor, void *data,
                                bool writes, struct store **store)
{
    const struct shape shape = tensor_stored_shape(tensor);
    struct bytes *bytes = ARENA_NEW(&session->arena, struct bytes, 1);
    TRY_ALLOC(bytes, session->error);
    *bytes = bytes_of_memory(data);
    return flat_store_open(store, &session->arena,
                           (struct flat_layout){bytes, .packed = true, .writes = writes},
                           tensor->dtype, &shape, session->error);
}

tnsr_status result_of_tensor(struct session *session, const tnsr_tensor *tensor,
                             struct result *result)
{
    if (!tensor || !tensor->block)
        return fail_usage(session->error, "the tensor has no host data");
    void *data = tnsr_tensor_data(tensor);
    if (!tnsr_tensor_is_contiguous(tensor)) {
        TRY_ALLOC(data = arena_alloc(&session->arena, tnsr_tensor_nbytes(tensor), 1),
                  session->error);
        tensor_gather(tensor, data);
    }
    struct store *store;
    TRY(tensor_store(session, tensor, data, false, &store));
    *result = result_of_node(graph_source(&session->graph, store, store->dtype, &store->shape));
    TRY_NODE(session, result->node);
    result->entry.layout = tensor->layout;
    result->entry.channels = tensor->layout->blocked ? tensor->shape.dims[1] : -1;
    if (tensor->name_count) {
        result->entry.name = tensor->names[0];
        result->entry.aliases = (const char **)tensor->names + 1;
        result->entry.alias_count = tensor->name_count - 1;
    }
    return TNSR_OK;
}

static tnsr_status fill_tensor(struct session *session, const struct result *result,
                               tnsr_tensor *tensor)
{
    const struct tensor_entry *entry = &result->entry;
    struct store *store;
    tensor->layout = entry->layout;
    if (entry->layout->blocked) {
        tensor->shape.rank--;
        tensor->shape.dims[0] = entry->shape.dims[1];
        tensor->shape.dims[1] =
            entry->channels >= 0 ? entry->channels : entry->shape.dims[0] * LAYOUT_BLOCK;
    }
    TRY(tnsr_tensor_allocate(tensor, session->error));
    for (int i = 0; entry->name && i <= entry->alias_count; i++)
        TRY(tnsr_tensor_add_name(tensor, entry_name(entry, i), session->error));
    TRY(tensor_store(session, tensor, tnsr_tensor_data(tensor), true, &store));
    TRY(engine_run(session, result->node, store));
    return session_finish_inputs(session);
}

tnsr_status result_to_tensor(struct session *session, const struct result *result,
                             tnsr_tensor **out)
{
    TRY(tensor_describe(out, result->entry.dtype, result->entry.shape.rank,
                        result->entry.shape.dims, session->error));
    return tensor_keep_if(fill_tensor(session, result, *out), out);
}
