/* Finds a container's convention of quantisation, and refuses what that leaves unexplained. */
#include "input/models/quantised.h"

#include <strings.h>

#include "base/sizes.h"
#include "base/text.h"
#include "formats/checkpoint/configuration.h"
#include "input/folder.h"
#include "input/series/series.h"

static const struct convention *const conventions[] = {&convention_fp8, &convention_gptq,
                                                       &convention_awq, &convention_mxfp4};

bool quantised_setting_is(const cJSON *settings, const char *key, const char *words)
{
    const cJSON *item = json_member(settings, key);
    const char *text = json_member_text(settings, key);
    for (const char *at = words; *text && *at; at += strspn(at, " ")) {
        const size_t length = strcspn(at, " ");
        if (strlen(text) == length && strncasecmp(at, text, length) == 0)
            return true;
        at += length;
    }
    return !item || cJSON_IsNull(item);
}

bool quantised_is_matrix(const struct model *model, const struct tensor_entry *entry, bool of_words,
                         int64_t extents[2])
{
    if (!entry || !entry_is_tensor(entry) || model_shape(model, entry).rank != 2 ||
        ELEMENT_COUNT(&entry->shape) == 0)
        return false;
    COPY_ITEMS(extents, entry->shape.dims + model->stacked, 2);
    return of_words ? entry->dtype == TNSR_I32 || entry->dtype == TNSR_U32
                    : dtype_is_plain_weight(entry->dtype);
}

tnsr_status quantised_absorb(struct model *model, const struct tensor_entry *entry,
                             const struct tensor_entry *owner)
{
    void **place =
        table_place(&model->absorbed, &model->session->arena, entry->name, strlen(entry->name));
    TRY_ALLOC(place, model->session->error);
    *place = (void *)owner;
    if (model_get(model, entry->name) == entry)
        model_remove(model, entry);
    return TNSR_OK;
}

tnsr_status quantised_replace(const struct dequantising *q, size_t length, const char *ending,
                              const struct shape *shape, const struct derivation *derivation)
{
    struct model *model = q->model;
    const struct tensor_entry *codes = derivation->parts->tensor.entry,
                              *rival = model_find(model, codes->name, length, ending);
    const char *name =
        arena_printf(&model->session->arena, "%.*s%s", (int)length, codes->name, ending);
    TRY_ALLOC(name, model->session->error);
    if ((rival && rival != codes) || (model->selection->series && !model->stacked))
        return TNSR_OK;
    TRY(model_derive(model, name, q->dtype, shape, derivation));
    for (int i = 0; i < COUNT_OF(derivation->parts); i++)
        if (derivation->parts[i].tensor.entry)
            TRY(quantised_absorb(model, derivation->parts[i].tensor.entry, model_get(model, name)));
    model->is_dequantised = true;
    return TNSR_OK;
}

static tnsr_status refuse_parts(struct model *model, bool (*is_part)(const struct tensor_entry *),
                                const char *reason)
{
    TRY_ALLOC(reason, model->session->error);
    for (int i = 0; i < model->count; i++) {
        const struct tensor_entry *entry = model->entries[i];
        if (!entry || !entry_is_tensor(entry) || entry->decoding.derivation || !is_part(entry))
            continue;
        const struct shape shape = model_shape(model, entry);
        TRY(model_derive(
            model, entry->name, entry->dtype, &shape,
            &(struct derivation){.parts = {model_part(model, "x", entry)}, .refusal = reason}));
        model->is_dequantised = false;
    }
    return TNSR_OK;
}

static bool is_no_plain_weight(const struct tensor_entry *entry)
{
    return !dtype_is_plain_weight(entry->dtype) ||
           !(text_ends_with(entry->name, "weight") || text_ends_with(entry->name, "bias"));
}

static tnsr_status decode_all(const struct dequantising *q, const struct convention *convention)
{
    for (int i = 0, count = q->model->count; i < count; i++) {
        const struct tensor_entry *entry = q->model->entries[i];
        if (entry && entry_is_tensor(entry) && !entry->decoding.derivation)
            TRY(convention->decode(q, entry));
    }
    return convention == &convention_fp8 ? fp8_drop_activation_scales(q->model) : TNSR_OK;
}

/* Positions and masks are integers too, but they are wide ones or bools. */
static bool has_other_codes(const struct model *model)
{
    for (int i = 0; i < model->count; i++) {
        const struct tensor_entry *entry = model->entries[i];
        if (entry && !dtype_is_plain_weight(entry->dtype) && entry->dtype != TNSR_I64 &&
            entry->dtype != TNSR_BOOL)
            return true;
    }
    return false;
}

/* Several methods keep pairs of 8-bit floats and scales under names of their own. */
static tnsr_status decode_unknown(const struct dequantising *q, const char *method)
{
    struct model *model = q->model;
    struct session *session = model->session;
    TRY(decode_all(q, &convention_fp8));
    if (model->is_dequantised && !has_other_codes(model))
        return TNSR_OK;
    TRY(model_open(model, session, model->selection));
    TRY(model_index(model));
    return refuse_parts(model, is_no_plain_weight,
                        arena_printf(&session->arena,
                                     "it is quantised by %.100s, which tnsr does not decode",
                                     *method ? method : "a method that has no name"));
}

static tnsr_status decode_known(const struct dequantising *q, const struct convention *convention)
{
    struct arena *arena = &q->model->session->arena;
    const char *odd =
        convention->find_odd_setting ? convention->find_odd_setting(q->settings) : NULL;
    if (odd) {
        const char *value = json_format(json_member(q->settings, odd), JSON_COMPACT_SAFE, arena);
        return refuse_parts(
            q->model, convention->is_part,
            arena_printf(arena,
                         "it is quantised by %s with the %s %.100s, which tnsr does not decode",
                         convention->method, odd, value ? value : ""));
    }
    TRY(decode_all(q, convention));
    return refuse_parts(q->model, convention->is_part,
                        arena_printf(arena,
                                     "it is part of a weight that is quantised by %s, whose other "
                                     "parts are missing or do not fit it",
                                     convention->method));
}

struct rival {
    const cJSON *settings;
    const char *path, *first;
};

static tnsr_status check_rival(struct session *session, void *context)
{
    const struct rival *rival = context;
    struct checkpoint own = {.folder = rival->path};
    TRY(configuration_of_checkpoint(&own, session->graph.arena, session->error));
    const cJSON *settings = own.configuration->quantisation;
    return (!settings && !rival->settings) || cJSON_Compare(settings, rival->settings, true)
               ? TNSR_OK
               : with_hint(fail_data(session->error, "%s: it is not quantised as %s is",
                                     rival->path, rival->first),
                           session->error, "give each as an operand of its own");
}

tnsr_status model_dequantise(struct model *model)
{
    const struct configuration *configuration =
        model->checkpoint ? model->checkpoint->configuration : NULL;
    const struct series *series = model->selection->series;
    const struct dequantising q = {model, configuration ? configuration->quantisation : NULL,
                                   configuration_dtype(model->configuration)};
    bool has_codes = false;
    if (configuration && configuration->damage)
        return fail_data(model->session->error, "%s", configuration->damage);
    for (int i = 1; configuration && series && i < series->paths.count; i++)
        TRY(session_scope(
            model->session, check_rival,
            &(struct rival){q.settings, series->paths.items[i], *series->paths.items}));
    for (int i = 0; i < model->count; i++)
        has_codes |= fp8_is_code(model->entries[i]);
    if (!q.settings && !has_codes)
        return TNSR_OK;
    TRY(model_index(model));
    if (!q.settings)
        return decode_all(&q, &convention_fp8);
    const char *method = json_member_text(q.settings, "quant_method");
    if (!*method && configuration->is_of_autogptq)
        method = convention_gptq.method;
    for (int i = 0; i < COUNT_OF(conventions); i++)
        if (strcasecmp(method, conventions[i]->method) == 0)
            return decode_known(&q, conventions[i]);
    return decode_unknown(&q, method);
}

tnsr_status model_see_plain(struct session *session, struct selection **selection)
{
    struct model model;
    if (!(*selection)->is_whole || settings_read_raw(session->settings))
        return TNSR_OK;
    TRY(model_open(&model, session, *selection));
    TRY(model_dequantise(&model));
    if (model.checkpoint)
        model.checkpoint->changes.drops_quantisation |= model.is_dequantised;
    return model_close(&model, selection);
}
