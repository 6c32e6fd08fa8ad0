/* Merges peft's LoRA adapters into a model, as formulas over its tensors and theirs. Every tensor
 * of an adapter must find its place before any is computed. */
#include "input/models/lora.h"

#include <math.h>

#include "base/sizes.h"
#include "base/text.h"
#include "formats/checkpoint/configuration.h"
#include "input/folder.h"
#include "input/models/tied.h"

#define PREFIX "base_model.model."
#define WRAPPED ".base_layer."

/* A convolution's A has a kernel's axes too. DoRA gives each output the magnitude m. */
static const char merging[] =
    "delta = factor * (reshape(B, [B.shape[0], -1]) @ reshape(A, [A.shape[0], -1]))\n"
    "if transposed: delta = delta.T\n"
    "delta = reshape(delta, w.shape)\n"
    "if m is None: return w + delta\n"
    "inputs = arange(1, w.ndim)\n"
    "if transposed: inputs = [0]\n"
    "norms = sqrt(sum(square(w + delta), inputs, keepdims=true))\n"
    "merged = (w + delta) * (reshape(m, norms.shape) / norms)\n"
    "if scale == 1: return merged\n"
    "w + scale * (merged - w)";

enum { STORES_PLAIN = 1, STORES_TRANSPOSED = 2 };

struct merger {
    struct model model;
    struct model base;            /* as it was before any adapter */
    struct table by_tail;         /* the names without their first words; `&by_tail` for a repeat */
    const char *head, *embedding; /* NULL unless they are one tensor */
    int layouts;                  /* of its matrices, as far as their biases show */
};

struct adapter {
    struct merger *merger;
    struct model tensors;
    struct lora_settings settings;
    double scale;
    int layouts;           /* of the matrices that it adapts, as far as they are not square */
    struct table replaced; /* the model's tensors */
};

/* A pair of factors, and what they are for. */
struct factors {
    const struct tensor_entry *a, *b, *bias, *magnitude;
    const char *module, *weight;
    bool is_embedding;
};

static tnsr_status fail_tensor(const struct adapter *adapter, const struct tensor_entry *entry,
                               const char *reason)
{
    return fail_data(adapter->tensors.session->error, "%s:%s: %s",
                     adapter->tensors.selection->file->label, entry->name, reason);
}

/* The first `length` bytes of one of its names and then the ending, as the model had it when it was
 * adapted. NULL when out of memory. */
static const char *plain_name(struct arena *arena, const char *name, size_t length,
                              const char *ending)
{
    const size_t skipped = text_starts_with(name, PREFIX) ? strlen(PREFIX) : 0;
    char *own = arena_printf(arena, "%.*s%s", (int)max64(0, (int64_t)length - (int64_t)skipped),
                             name + skipped, ending);
    for (char *at; own && (at = strstr(own, WRAPPED));)
        memmove(at, at + strlen(WRAPPED) - 1, strlen(at + strlen(WRAPPED)) + 2);
    return own;
}

/* The model's name for that, or NULL. A model with a head has a word more before its body's names.
 */
static const char *resolve(const struct merger *m, const char *name)
{
    const char *dot = strchr(name, '.');
    const struct tensor_entry *entry = model_get(&m->model, name),
                              *longer = table_find(&m->by_tail, name, strlen(name));
    if (m->head && name_is_of_head(name))
        return m->embedding;
    if (!entry && dot && strchr(dot + 1, '.'))
        entry = model_get(&m->model, dot + 1);
    if (!entry && (const void *)longer != &m->by_tail)
        entry = longer;
    return entry ? entry->name : NULL;
}

static tnsr_status find_factors(const struct adapter *adapter, const struct tensor_entry *a,
                                struct factors *f)
{
    const struct model *own = &adapter->tensors;
    const bool is_embedding = text_ends_with(a->name, ".lora_embedding_A");
    *f = (struct factors){0};
    if (!is_embedding && !text_ends_with(a->name, ".lora_A.weight"))
        return TNSR_OK;
    const size_t stem =
        strlen(a->name) - strlen(is_embedding ? ".lora_embedding_A" : ".lora_A.weight");
    const char *weight = plain_name(&own->session->arena, a->name, stem, ".weight");
    *f = (struct factors){
        a,
        model_find(own, a->name, stem, is_embedding ? ".lora_embedding_B" : ".lora_B.weight"),
        model_find(own, a->name, stem, ".lora_B.bias"),
        model_find(own, a->name, stem, ".lora_magnitude_vector"),
        plain_name(&own->session->arena, a->name, stem, ""),
        .is_embedding = is_embedding};
    TRY_ALLOC(weight && f->module, own->session->error);
    if (!f->magnitude)
        f->magnitude = model_find(own, a->name, stem, ".lora_magnitude_vector.weight");
    if (!f->b)
        return fail_tensor(adapter, a, "its other factor is missing");
    if (!f->magnitude == adapter->settings.is_dora)
        return fail_tensor(adapter, a, "use_dora needs a lora_magnitude_vector, and that use_dora");
    if (a->shape.rank < 2 || f->b->shape.rank < 2 || ELEMENT_COUNT(&a->shape) == 0 ||
        ELEMENT_COUNT(&f->b->shape) != f->b->shape.dims[0] * a->shape.dims[0] ||
        f->b->shape.dims[1] != a->shape.dims[0] ||
        (double)a->shape.dims[0] != lora_number_of(&adapter->settings.rank, f->module))
        return fail_tensor(adapter, a, "its factors do not have the rank that its settings give");
    f->weight = resolve(adapter->merger, weight);
    return f->weight ? TNSR_OK : fail_tensor(adapter, a, "the model has no weight for it");
}

static bool is_of_head(const struct factors *f)
{
    char name[300] = "";
    text_append(name, sizeof name, "%s.weight", f->module);
    return name_is_of_head(name);
}

/* Those in which the factors' product has the weight's shape. */
static int fitting_layouts(const struct adapter *adapter, const struct factors *f)
{
    const struct extents *w = &model_get(&adapter->merger->model, f->weight)->shape;
    struct shape product = *SHAPE_OF(&f->a->shape);
    product.dims[0] = f->b->shape.dims[0];
    const bool fits_transposed = w->rank == 2 && product.rank == 2 &&
                                 w->dims[0] == product.dims[1] && w->dims[1] == product.dims[0];
    return (shape_equal(SHAPE_OF(w), &product) && !f->is_embedding ? STORES_PLAIN : 0) |
           (fits_transposed && !is_of_head(f) ? STORES_TRANSPOSED : 0);
}

/* peft goes by the class of each layer, which no file names, and saves fan_in_fan_out as it was for
 * the last one. So for a square matrix, the others come first. */
static bool is_transposed(const struct adapter *adapter, int fitting)
{
    const int both = STORES_PLAIN | STORES_TRANSPOSED;
    if (fitting != both)
        return fitting == STORES_TRANSPOSED;
    if (adapter->layouts && adapter->layouts != both)
        return adapter->layouts == STORES_TRANSPOSED;
    return adapter->settings.is_transposed || adapter->merger->layouts == STORES_TRANSPOSED;
}

/* The derivation's first part becomes the tensor as it is so far. */
static tnsr_status change(const struct adapter *adapter, const char *name, struct derivation d)
{
    struct model *model = &adapter->merger->model;
    const struct tensor_entry *old = model_get(model, name);
    TRY(derived_check((struct tensor_ref){model->stored, old}, model->session->error));
    if (!entry_is_tensor(old) || !dtype_is_plain_weight(old->dtype))
        return fail_data(model->session->error, "%s:%s: an adapter needs floats of 16 bits or more",
                         model->selection->file->label, name);
    d.parts[0] = model_part(model, "w", old);
    return model_derive(model, old->name, old->dtype, SHAPE_OF(&old->shape), &d);
}

static tnsr_status merge_bias(const struct adapter *adapter, const struct factors *f, double factor)
{
    const struct tensor_entry *bias = model_find(&adapter->merger->model, f->weight,
                                                 strlen(f->weight) - strlen("weight"), "bias");
    if (!bias || !shape_equal(SHAPE_OF(&bias->shape), SHAPE_OF(&f->bias->shape)))
        return fail_tensor(adapter, f->bias, "the model has no bias of its shape for it");
    return change(adapter, bias->name,
                  (struct derivation){"w + factor * b",
                                      {[1] = model_part(&adapter->tensors, "b", f->bias)},
                                      {{"factor", factor}}});
}

static tnsr_status merge_factors(struct adapter *adapter, const struct factors *f)
{
    struct model *own = &adapter->tensors;
    const int fitting = fitting_layouts(adapter, f);
    const double rank = (double)f->a->shape.dims[0],
                 factor = lora_number_of(&adapter->settings.alpha, f->module) /
                          (adapter->settings.is_rank_stabilised ? sqrt(rank) : rank);
    if (!fitting || (f->magnitude && ELEMENT_COUNT(&f->magnitude->shape) != f->b->shape.dims[0]))
        return fail_data(own->session->error, "%s:%s: it does not fit %s, whose shape is %s",
                         own->selection->file->label, f->a->name, f->weight,
                         SHAPE_TEXT(&model_get(&adapter->merger->model, f->weight)->shape));
    TRY(change(adapter, f->weight,
               (struct derivation){merging,
                                   {[1] = model_part(own, "A", f->a),
                                    model_part(own, "B", f->b),
                                    model_part(own, "m", f->magnitude)},
                                   {{"factor", f->magnitude ? factor : factor * adapter->scale},
                                    {"scale", adapter->scale},
                                    {"transposed", is_transposed(adapter, fitting)}}}));
    if (f->bias)
        TRY(merge_bias(adapter, f, factor * adapter->scale));
    const struct tensor_entry *const used[] = {f->a, f->b, f->bias, f->magnitude};
    for (int i = 0; i < COUNT_OF(used); i++)
        if (used[i])
            model_remove(own, used[i]);
    return TNSR_OK;
}

static tnsr_status untie(struct merger *m)
{
    TRY(tie_add_head(&m->base, m->head, model_get(&m->base, m->embedding)));
    TRY(tie_add_head(&m->model, m->head, model_get(&m->model, m->embedding)));
    if (model_get(&m->model, m->embedding) == model_get(&m->base, m->embedding))
        TRY(model_put(&m->model, (struct tensor_entry *)model_get(&m->base, m->head)));
    m->model.checkpoint->changes.unties = true;
    m->head = m->embedding = NULL;
    return TNSR_OK;
}

/* A tensor that an adapter has whole. Its difference from the model's is what scales and adds up.
 */
static tnsr_status replace(struct adapter *adapter, const struct tensor_entry *entry,
                           const char *name)
{
    struct merger *m = adapter->merger;
    const struct tensor_entry *base = model_get(&m->base, name), *old = model_get(&m->model, name);
    const struct derivation_part new = model_part(&adapter->tensors, "x", entry);
    const bool fits = base && shape_equal(SHAPE_OF(&base->shape), SHAPE_OF(&entry->shape)) &&
                      shape_equal(SHAPE_OF(&old->shape), SHAPE_OF(&entry->shape));
    void **seen = table_place(&adapter->replaced, &m->model.session->arena, name, strlen(name));
    TRY_ALLOC(seen, m->model.session->error);
    if (*seen) /* as the head, and as the embedding */
        return TNSR_OK;
    *seen = adapter;
    if (fits && (old != base || adapter->scale != 1) && dtype_is_float(entry->dtype))
        return change(adapter, name,
                      (struct derivation){"w + scale * (x - base)",
                                          {[1] = new, model_part(&m->base, "base", base)},
                                          {{"scale", adapter->scale}}});
    if (old != base && !fits)
        return fail_tensor(adapter, entry, "its shape is new, so it cannot add to another adapter");
    if (base && !fits && m->model.checkpoint && base->shape.rank == 2 && entry->shape.rank == 2 &&
        (name_is_of_embedding(name) || name_is_of_head(name))) {
        m->model.checkpoint->changes.old_vocabulary = base->shape.dims[0];
        m->model.checkpoint->changes.vocabulary = entry->shape.dims[0];
    }
    const bool keeps_dtype =
        base && dtype_is_plain_weight(base->dtype) && dtype_is_float(entry->dtype);
    return model_derive(&m->model, name, keeps_dtype ? base->dtype : entry->dtype,
                        SHAPE_OF(&entry->shape), &(struct derivation){"x", {new}});
}

static tnsr_status take_whole(struct adapter *adapter, const struct tensor_entry *entry)
{
    struct merger *m = adapter->merger;
    const char *name = plain_name(&m->model.session->arena, entry->name, strlen(entry->name), "");
    TRY_ALLOC(name, m->model.session->error);
    const bool is_saved = lora_saves(&adapter->settings, name),
               is_of_words = name_is_of_head(name) || name_is_of_embedding(name);
    if (strstr(name, "lora_") || !(is_saved || is_of_words || strstr(entry->name, WRAPPED) ||
                                   (adapter->settings.trains_biases && strstr(name, "bias"))))
        return TNSR_OK;
    if (is_saved && is_of_words && m->head && !adapter->settings.keeps_tie)
        TRY(untie(m));
    const char *own = resolve(m, name);
    if (!own && !is_saved)
        return fail_tensor(adapter, entry, "the model has no tensor of that name");
    TRY(replace(adapter, entry, own ? own : name));
    model_remove(&adapter->tensors, entry);
    return TNSR_OK;
}

static tnsr_status merge_adapter(struct adapter *adapter)
{
    const struct model *own = &adapter->tensors;
    struct factors *all = ARENA_NEW(&own->session->arena, struct factors, own->count);
    TRY_ALLOC(all, own->session->error);
    for (int i = 0; i < own->count; i++)
        TRY(entry_is_tensor(own->entries[i])
                ? take_whole(adapter, own->entries[i])
                : tensor_ref_refuse((struct tensor_ref){own->stored, own->entries[i]},
                                    own->session->error));
    for (int i = 0; i < own->count; i++) {
        if (own->entries[i])
            TRY(find_factors(adapter, own->entries[i], &all[i]));
        const struct factors *f = &all[i];
        if (f->a && !f->is_embedding && !is_of_head(f) && f->a->shape.rank == 2 &&
            f->a->shape.dims[1] != f->b->shape.dims[0])
            adapter->layouts |= fitting_layouts(adapter, f);
    }
    for (int i = 0; i < own->count; i++)
        if (all[i].a)
            TRY(merge_factors(adapter, &all[i]));
    for (int i = 0; i < own->count; i++)
        if (own->entries[i])
            return with_hint(fail_tensor(adapter, own->entries[i],
                                         "tnsr does not know what it is for, so nothing is merged"),
                             own->session->error, "merge it with peft");
    return TNSR_OK;
}

/* DIR=SCALE, unless all of it is a folder's name. */
static tnsr_status split_scale(struct session *session, const char **text, double *scale)
{
    const char *equals = strrchr(*text, '='), *end;
    const double value = equals ? text_to_double(equals + 1, &end) : 0;
    *scale = 1;
    if (!equals || *end || end == equals + 1 || ref_folder_length(*text) == strlen(*text))
        return TNSR_OK;
    *scale = value;
    if (!isfinite(value))
        return fail_usage(session->error, "--lora %s: the scale must be finite", *text);
    *text = arena_text(&session->arena, *text, equals - *text);
    TRY_ALLOC(*text, session->error);
    return TNSR_OK;
}

static tnsr_status open_adapter(struct adapter *adapter, struct session *session,
                                const char *folder)
{
    struct arena *arena = &session->arena;
    struct configuration configuration;
    struct selection *selection;
    TRY(split_scale(session, &folder, &adapter->scale));
    TRY(inputs_register(session, &folder));
    TRY(configuration_read(&configuration, folder, "adapter_config.json", arena, session->error));
    if (!configuration.text)
        return with_hint(
            fail_data(session->error, "--lora %s: it has no adapter_config.json", folder),
            session->error, "name the folder that peft's save_pretrained wrote");
    TRY(lora_settings_read(&adapter->settings, configuration.json, configuration.path, arena,
                           session->error));
    const char *path = location_child(arena, folder, "adapter_model.safetensors"),
               *older = location_child(arena, folder, "adapter_model.bin");
    TRY_ALLOC(path && older, session->error);
    if (!location_look(path, &(struct location_status){0}) &&
        location_look(older, &(struct location_status){0}))
        path = older;
    TRY(selection_open_in(session, path, &(struct spec){0}, &selection));
    TRY(selection_take_all(selection, session->error));
    if (!selection->is_whole || selection->count == 0)
        return fail_data(session->error, "%s: it holds no named tensors", path);
    TRY(model_open(&adapter->tensors, session, selection));
    return model_index(&adapter->tensors);
}

static tnsr_status survey_entry(struct merger *m, const struct tensor_entry *entry)
{
    const char *dot = strchr(entry->name, '.');
    void **place = dot ? table_place(&m->by_tail, &m->base.session->arena, dot + 1, strlen(dot + 1))
                       : &(void *){NULL};
    TRY_ALLOC(place, m->base.session->error);
    *place = *place ? (void *)&m->by_tail : (void *)entry;
    if (entry->shape.rank != 2 || entry->shape.dims[0] == entry->shape.dims[1] ||
        !text_ends_with(entry->name, "weight") || !dot || !strchr(dot + 1, '.'))
        return TNSR_OK;
    const struct tensor_entry *bias =
        model_find(&m->base, entry->name, strlen(entry->name) - strlen("weight"), "bias");
    if (bias && bias->shape.rank == 1)
        m->layouts |=
            bias->shape.dims[0] == entry->shape.dims[1] ? STORES_TRANSPOSED : STORES_PLAIN;
    return TNSR_OK;
}

/* Where the setting is absent, transformers ties them, and then saves no head. */
static tnsr_status open_merger(struct merger *m, struct session *session,
                               struct selection *selection)
{
    TRY(model_open(&m->base, session, selection));
    TRY(model_open(&m->model, session, selection));
    TRY(model_index(&m->base));
    TRY(model_index(&m->model));
    for (int i = 0; i < m->base.count; i++)
        TRY(survey_entry(m, m->base.entries[i]));
    const struct tie tie = tie_find(&m->base);
    bool is_tied = tie.embedding && m->base.configuration && !tie.is_denied && !tie.head;
    if (tie.is_stated && tie.head)
        TRY(tie_compare(&m->base, tie, &is_tied));
    if (is_tied) {
        m->head = tie.head ? tie.head->name : "lm_head.weight";
        m->embedding = tie.embedding->name;
    }
    return TNSR_OK;
}

tnsr_status model_see_adapted(struct session *session, struct selection **selection)
{
    const struct words folders = session->settings->adapters;
    struct merger m = {0};
    if (!(*selection)->is_whole || (*selection)->series)
        return with_hint(fail_usage(session->error, "--lora: it needs one whole model, not %s",
                                    (*selection)->series ? "a pattern" : "one tensor"),
                         session->error, "--include chooses the tensors that are written");
    TRY(model_see_plain(session, selection));
    TRY(open_merger(&m, session, *selection));
    for (int i = 0; i < folders.count; i++) {
        struct adapter adapter = {&m};
        TRY(open_adapter(&adapter, session, folders.items[i]));
        TRY(merge_adapter(&adapter));
    }
    if (m.head && model_get(&m.model, m.head))
        TRY(tie_add_head(&m.model, m.head, model_get(&m.model, m.embedding)));
    return model_close(&m.model, selection);
}
