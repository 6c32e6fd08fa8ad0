/* Makes results of the library's tensors, and tensors of results. */
#include "output/memory.h"

#include "input/memory.h"
#include "session/run.h"

tnsr_status result_of_tensor(struct session *session, const tnsr_tensor *tensor,
                             struct result *result)
{
    struct node *node;
    TRY(source_of_tensor(session, tensor, &node));
    *result = result_of_node(node);
    result->entry.layout = tensor->layout;
    result->entry.channels = tensor->layout->blocked ? tensor->shape.dims[1] : -1;
    if (tensor->name_count) {
        result->entry.name = tensor->names[0];
        result->entry.aliases = (const char **)tensor->names + 1;
        result->entry.alias_count = tensor->name_count - 1;
    }
    return TNSR_OK;
}

static tnsr_status create_tensor(const struct tensor_entry *entry, tnsr_tensor **out,
                                 tnsr_error *error)
{
    TRY(tensor_describe(out, entry->dtype, entry->shape.rank, entry->shape.dims, error));
    tnsr_tensor *tensor = *out;
    tensor->layout = entry->layout;
    if (entry->layout->blocked) {
        tensor->shape.rank--;
        tensor->shape.dims[0] = entry->shape.dims[1];
        tensor->shape.dims[1] =
            entry->channels >= 0 ? entry->channels : entry->shape.dims[0] * LAYOUT_BLOCK;
    }
    for (int i = 0; entry->name && i <= entry->alias_count; i++)
        TRY(tnsr_tensor_add_name(tensor, entry_name(entry, i), error));
    return tnsr_tensor_allocate(tensor, error);
}

static tnsr_status fill_tensors(struct session *session, const struct result *results, int count,
                                tnsr_tensor **tensors)
{
    struct arena *arena = session->graph.arena;
    struct node **nodes = ARENA_NEW(arena, struct node *, count);
    struct store **sinks = ARENA_NEW(arena, struct store *, count),
                 **stores = ARENA_NEW(arena, struct store *, count);
    TRY_ALLOC(nodes && sinks && stores, session->error);
    for (int i = 0; i < count; i++) {
        nodes[i] = results[i].node;
        TRY(create_tensor(&results[i].entry, &tensors[i], session->error));
        TRY(tensor_store(session, tensors[i], true, &stores[i]));
        sinks[i] = stores[i];
        /* Packed elements are written in order, which a plan does for its first result only. */
        if (i > 0 && dtype_is_packed(nodes[i]->stored_type))
            TRY(engine_open_spool(session, nodes[i], session_memory(session) / 8, &sinks[i]));
    }
    TRY(engine_run_all(session, session->scope.options, nodes, sinks, count));
    for (int i = 0; i < count; i++) {
        if (sinks[i] == stores[i])
            continue;
        struct node *codes =
            graph_source(&session->graph, sinks[i], sinks[i]->dtype, &sinks[i]->shape);
        TRY_NODE(session, codes);
        TRY(engine_run(session, codes, stores[i]));
    }
    return inputs_finish(session);
}

tnsr_status results_to_tensors(struct session *session, const struct result *results, int count,
                               tnsr_tensor **tensors)
{
    const tnsr_status status = fill_tensors(session, results, count, tensors);
    for (int i = 0; i < count; i++)
        tensor_keep_if(status, &tensors[i]);
    return status;
}
