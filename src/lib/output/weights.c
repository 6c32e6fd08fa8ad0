/* Recognises quantised weights, whose codes must not be cast or computed with alone. */
#include "output/weights.h"

#include "base/sizes.h"
#include "base/text.h"
#include "input/folder.h"
#include "output/target.h"

static const char *const scale_endings[] = {"_scale", "_scale_inv"};

static bool is_code(const struct tensor_entry *entry)
{
    return entry && entry_is_tensor(entry) && dtype_is_float(entry->dtype) &&
           dtype_bits(entry->dtype) <= 8;
}

/* It is listed by the first call, as a checkpoint may have a hundred thousand tensors. */
static tnsr_status find_beside(struct session *session, struct selection *selection,
                               const char *name, const struct tensor_entry **found)
{
    TRY_ALLOC(name, session->error);
    for (int i = 0; i < selection->count && !selection->is_indexed; i++) {
        void **place =
            table_place(&selection->by_name, &session->arena, selection->entries[i]->name,
                        strlen(selection->entries[i]->name));
        TRY_ALLOC(place, session->error);
        *place = selection->entries[i];
    }
    selection->is_indexed = true;
    *found = table_find(&selection->by_name, name, strlen(name));
    return TNSR_OK;
}

/* X.weight in 8 bits beside X.weight_scale or X.weight_scale_inv, from either side. */
static tnsr_status is_scaled_pair(struct session *session, struct tensor_ref tensor, bool *is)
{
    struct arena *arena = session->graph.arena;
    const char *name = tensor.entry->name;
    for (int i = 0; i < COUNT_OF(scale_endings) && !*is; i++) {
        const struct tensor_entry *partner;
        if (is_code(tensor.entry)) {
            TRY(find_beside(session, tensor.selection,
                            arena_printf(arena, "%s%s", name, scale_endings[i]), &partner));
            *is = partner != NULL;
        }
        if (text_ends_with(name, scale_endings[i])) {
            TRY(find_beside(
                session, tensor.selection,
                arena_text(arena, name, (int64_t)(strlen(name) - strlen(scale_endings[i]))),
                &partner));
            *is |= is_code(partner);
        }
    }
    return TNSR_OK;
}

static bool is_plain_weight(const struct tensor_entry *entry)
{
    return dtype_is_float(entry->dtype) && dtype_bits(entry->dtype) >= 16 &&
           (text_ends_with(entry->name, "weight") || text_ends_with(entry->name, "bias"));
}

tnsr_status weights_refuse_quantised(struct session *session, struct tensor_ref tensor)
{
    const struct folder *folder = tensor.selection->folder;
    if (!tensor.entry->name || settings_read_raw(session->settings))
        return TNSR_OK;
    bool is_quantised = folder && folder->checkpoint.is_quantised && !is_plain_weight(tensor.entry);
    TRY(is_scaled_pair(session, tensor, &is_quantised));
    if (!is_quantised)
        return TNSR_OK;
    return with_hint(fail_data(session->error,
                               "%s:%s: it is part of a quantised weight, whose codes mean nothing "
                               "without their scales",
                               tensor.selection->file->label, tensor.entry->name),
                     session->error,
                     "tnsr does not apply those: name the tensors in run-op -e, as in 'f32(w) * "
                     "s'; or give --cf raw for the stored values");
}

bool weights_go_to_model(const struct session *session, struct tensor_ref tensor)
{
    return tensor_ref_file(tensor)->format->is_model && output_format(session)->is_model;
}
