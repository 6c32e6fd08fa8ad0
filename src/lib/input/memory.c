/* Opens a tensor of the library's as a flat store. */
#include "input/memory.h"

#include "tensor/handle.h"

tnsr_status tensor_store(struct session *session, const tnsr_tensor *tensor, bool writes,
                         struct store **store)
{
    struct arena *arena = session->graph.arena;
    const struct shape shape = tensor_stored_shape(tensor);
    struct flat_layout layout = {ARENA_NEW(arena, struct bytes, 1), .packed = true,
                                 .writes = writes};
    TRY_ALLOC(layout.bytes, session->error);
    *layout.bytes = bytes_of_memory(tnsr_tensor_data(tensor));
    if (!tnsr_tensor_is_contiguous(tensor)) {
        int64_t *strides = ARENA_NEW(arena, int64_t, shape.rank);
        layout.strides = strides;
        TRY_ALLOC(layout.strides, session->error);
        TRY(tnsr_tensor_byte_strides(tensor, strides, session->error));
    }
    return flat_store_open(store, arena, layout, tensor->dtype, &shape, session->error);
}

tnsr_status source_of_tensor(struct session *session, const tnsr_tensor *tensor, struct node **node)
{
    struct store *store;
    if (!tensor || !tensor->block)
        return fail_usage(session->error, "the tensor has no host data");
    TRY(tensor_store(session, tensor, false, &store));
    *node = graph_source(&session->graph, store, store->dtype, &store->shape);
    return *node ? TNSR_OK : session_failure(session);
}
