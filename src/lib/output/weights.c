/* Takes out the scales of weights that are replaced by floats, so that none is applied twice. */
#include "output/weights.h"

#include "input/folder.h"
#include "input/models/model.h"
#include "output/collect.h"
#include "output/target.h"

/* The plain weight, or the scale itself if it belongs to none; NULL for any other name. */
static const struct tensor_entry *owner_of(const struct model *model, const char *name)
{
    return table_find(&model->absorbed, name, strlen(name));
}

static tnsr_status mark(struct session *session, struct table *set,
                        const struct tensor_entry *entry)
{
    void **place = table_place(set, &session->arena, entry->name, strlen(entry->name));
    TRY_ALLOC(place, session->error);
    *place = (void *)entry;
    return TNSR_OK;
}

static bool is_marked(const struct table *set, const struct tensor_entry *entry)
{
    return table_find(set, entry->name, strlen(entry->name));
}

static bool is_float_of_codes(const struct result *result)
{
    return !result->is_rest && result->described_by.entry &&
           dtype_is_plain_weight(result->entry.dtype) &&
           !dtype_is_plain_weight(result->described_by.entry->dtype);
}

struct plain_rest {
    struct results *results;
    struct tensor_ref tensor;
};

static tnsr_status describe_plain_rest(struct session *session, void *context)
{
    const struct plain_rest *rest = context;
    return collect_rest(session, rest->results, rest->tensor, NULL);
}

tnsr_status weights_drop_scales(struct session *session, struct results *results,
                                struct selection *lead, struct selection *rest)
{
    struct table replaced = {0};
    struct model model = {0};
    int kept = 0;
    for (int i = 0; i < results->count; i++) {
        const struct result *result = results->items[i];
        if (!is_float_of_codes(result))
            continue;
        if (!model.session) {
            TRY(model_open(&model, session, lead));
            TRY(model_dequantise(&model));
        }
        const struct tensor_entry *weight = owner_of(&model, result->described_by.entry->name);
        if (weight && shape_equal(SHAPE_OF(&weight->shape), SHAPE_OF(&result->entry.shape)))
            TRY(mark(session, &replaced, weight));
    }
    if (replaced.count == 0)
        return TNSR_OK;
    for (int i = 0; i < results->count; i++)
        if (!results->items[i]->is_rest ||
            !owner_of(&model, results->items[i]->described_by.entry->name))
            results->items[kept++] = results->items[i];
    results->count = kept;
    for (int i = 0; rest && i < model.count; i++) {
        struct plain_rest own = {results, {rest, model.entries[i]}};
        if (model.entries[i] && entry_is_derived(model.entries[i]) &&
            !is_marked(&replaced, model.entries[i]))
            TRY(session_describe(session, describe_plain_rest, &own));
    }
    if (model.checkpoint)
        model.checkpoint->changes.drops_quantisation = model.is_dequantised || !rest;
    return TNSR_OK;
}

tnsr_status weights_find_absorbed(struct session *session, const struct results *results,
                                  struct selection *old, struct absorption *absorption)
{
    struct table replaced = {0};
    struct model model;
    *absorption = (struct absorption){0};
    TRY(model_open(&model, session, old));
    TRY(model_dequantise(&model));
    for (int i = 0; i < results->count && model.absorbed.count; i++) {
        const struct result *result = results->items[i];
        const struct tensor_entry *weight = model_get(&model, result->entry.name);
        if (!weight || !entry_is_derived(weight) || !dtype_is_plain_weight(result->entry.dtype))
            continue;
        if (result->is_unchanged && !dtype_is_plain_weight(result->input.entry->dtype))
            return with_hint(fail_data(session->error,
                                       "%s:%s: its codes would take the place of a quantised "
                                       "weight, without their scales",
                                       old->file->label, weight->name),
                             session->error, "convert --dtype dequantises a whole model");
        TRY(mark(session, &replaced, weight));
    }
    for (int i = 0; i < model.count; i++)
        absorption->leaves_others |= model.entries[i] && model.entries[i]->decoding.derivation &&
                                     !is_marked(&replaced, model.entries[i]);
    for (int i = 0; replaced.count && i < old->count; i++) {
        const struct tensor_entry *weight = owner_of(&model, old->entries[i]->name);
        if (weight && (is_marked(&replaced, weight) || !absorption->leaves_others))
            TRY_ALLOC(names_add(&absorption->names, &session->arena,
                                name_without_slash(old->entries[i]->name)),
                      session->error);
    }
    names_find_repeat(absorption->names.items, absorption->names.count);
    return TNSR_OK;
}

bool weights_go_to_model(const struct session *session, struct tensor_ref tensor)
{
    return tensor_ref_file(tensor)->format->is_model && output_format(session)->is_model;
}
