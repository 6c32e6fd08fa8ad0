/* Chooses each result's encoding, and turns it into the bytes of its blocks. */
#include "output/encodings.h"

#include <fnmatch.h>
#include <inttypes.h>

#include "base/sizes.h"
#include "base/text.h"
#include "codec/quantised.h"
#include "expr/cast.h"
#include "expr/gufunc.h"
#include "expr/parse.h"
#include "expr/views.h"
#include "output/target.h"
#include "session/run.h"

#define WRITTEN_TYPES "q4_0 q4_1 q5_0 q5_1 q8_0 q4_k q5_k q6_k f16 bf16 f32"

/* llama.cpp runs these only as plain numbers: norms, routers, tables of positions and token types,
 * convolutions, and other small matrices that go into no product. */
static const char *const unquantised[] = {"*_norm.weight",
                                          "*ffn_gate_inp.weight",
                                          "position_embd.weight",
                                          "*.position_embd*",
                                          "token_types.weight",
                                          "*attn_rel_b.weight",
                                          "*ssm_conv1d*",
                                          "*shortconv.conv.weight",
                                          "*altup*",
                                          "*laurel*",
                                          "*per_layer_model_proj*",
                                          "*time_mix_first.weight",
                                          "*time_mix_[wva][012].weight",
                                          "*time_mix_g[12].weight",
                                          "*time_mix_decay_w[12].weight",
                                          "*time_mix_lerp_fused.weight",
                                          "*sam.pos_embd*",
                                          "*sam.neck.*",
                                          "*sam.net_*",
                                          "*.rel_pos*",
                                          "*.patch_embd*",
                                          "*.patch_merger*"};

static const struct ggml_type *type_of_rule(const char *rule)
{
    return ggml_type_of(strrchr(rule, '=') ? strrchr(rule, '=') + 1 : rule, TNSR_F32);
}

tnsr_status encodings_check(const struct settings *settings, tnsr_error *error)
{
    for (int i = 0; i < settings->quantisations.count; i++) {
        const char *rule = settings->quantisations.items[i];
        if (!type_of_rule(rule) || !type_of_rule(rule)->is_written)
            return with_hint(
                fail_usage(error, "--quantize %s: it is no type that tnsr writes", rule), error,
                "those are " WRITTEN_TYPES "; a mix is made with PATTERN=TYPE");
    }
    return TNSR_OK;
}

static int64_t row_length(const struct tensor_entry *entry)
{
    return entry->shape.rank ? entry->shape.dims[entry->shape.rank - 1] : 1;
}

static bool is_usually_quantised(const struct tensor_entry *entry, const struct ggml_type *type)
{
    bool is = dtype_is_float(entry->dtype) && entry->shape.rank >= 2 &&
              ELEMENT_COUNT(&entry->shape) > row_length(entry) &&
              text_ends_with(entry->name, "weight") && row_length(entry) % type->values == 0;
    for (int i = 0; is && i < COUNT_OF(unquantised); i++)
        is = fnmatch(unquantised[i], entry->name, 0) != 0;
    return is;
}

/* The type of the last rule that takes the result, or NULL. */
static tnsr_status find_rule(struct session *session, struct result *result, bool *has_matched,
                             const struct ggml_type **type)
{
    const struct words rules = session->settings->quantisations;
    const struct tensor_entry *entry = &result->entry;
    for (int i = 0; i < rules.count && entry->name && !result->is_rest; i++) {
        const char *equals = strrchr(rules.items[i], '=');
        const struct ggml_type *own = type_of_rule(rules.items[i]);
        const char *pattern =
            equals ? arena_text(session->graph.arena, rules.items[i], equals - rules.items[i]) : "";
        TRY_ALLOC(pattern, session->error);
        if (equals ? fnmatch(name_without_slash(pattern), entry->name, 0) != 0
                   : !is_usually_quantised(entry, own))
            continue;
        has_matched[i] = true;
        *type = own;
        result->request.retyping = equals ? TYPE_CHANGED : TYPE_OF_MODEL;
    }
    return TNSR_OK;
}

bool encodings_can_copy(const struct session *session, struct tensor_ref tensor)
{
    const struct settings *settings = session->settings;
    return output_format(session)->can.holds_blocks && tensor.entry->decoding.encoding &&
           !tensor.entry->unsupported.is_damaged && !tensor.selection->ref.slice &&
           !tensor.selection->series && (tensor.selection->is_rest || !settings->dtype.is_given) &&
           (entry_is_tensor(tensor.entry) || !settings->check.is_given);
}

static tnsr_status count_bytes(struct session *session, struct tensor_entry *entry,
                               const struct ggml_type *type)
{
    struct shape shape = *SHAPE_OF(&entry->shape);
    shape.dims[shape.rank - 1] = row_length(entry) / type->values * type->bytes;
    entry->dtype = TNSR_U8;
    return extents_keep(&entry->shape, &session->arena, &shape, session->error);
}

tnsr_status encodings_as_blocks(struct session *session, struct tensor_ref *tensor)
{
    const struct ggml_type *type = ggml_type_of(tensor->entry->decoding.encoding, TNSR_F32);
    TRY(tensor_ref_as_dtype(tensor, TNSR_U8, &session->arena, session->error));
    struct folder_entry *copy = (struct folder_entry *)tensor->entry;
    struct tensor_entry *own = (struct tensor_entry *)copy->own;
    TRY(count_bytes(session, own, type));
    copy->entry.shape = own->shape;
    copy->entry.decoding.encoding = own->decoding.encoding = NULL;
    return TNSR_OK;
}

struct node *encodings_apply(struct session *session, const struct result *result,
                             struct node *node)
{
    struct graph *graph = &session->graph;
    const struct ggml_type *type = result->quantises_to;
    node = cast_to_compute_type(graph, node, TNSR_F32);
    if (!node)
        return NULL;
    struct shape shape = node_shape(node);
    const int64_t bytes = shape.dims[shape.rank - 1] / type->values * type->bytes;
    shape.dims[shape.rank - 1] = bytes;
    if (node_count(node) == 0)
        return view_zeros(graph, TNSR_U8, &shape);
    node = apply_gufunc(graph,
                        (struct gufunc){GUFUNC_QUANTISE, .core_rank = 1,
                                        .encoding = ggml_type_number(type),
                                        .caller = result->entry.name},
                        &(struct shape){1, {bytes}}, &node, 1);
    if (node)
        node_set_type(node, TNSR_U8);
    return graph_finish(graph, node);
}

static tnsr_status check_finite(struct session *session, void *context)
{
    struct graph *graph = &session->graph;
    const struct result *result = context;
    struct node *values = source_node(session, result->input);
    TRY_NODE(session, values);
    session->scope.destination = (struct destination_name){NULL, result->entry.name};
    values = parse_unary(graph, "any(x)", cast_require_finite(graph, values));
    return engine_to_memory(session, cast_to_dtype(graph, values, TNSR_BOOL), &(uint8_t){0});
}

static tnsr_status copy_blocks(struct session *session, struct result *result)
{
    if (session->settings->check.is_given && !session->settings->explain)
        TRY(session_evaluate_now(session, check_finite, result));
    result->request.encoding = result->input.entry->decoding.encoding;
    result->keeps_dtype = result->is_checked = true;
    TRY(encodings_as_blocks(session, &result->input));
    if (!result->node)
        return count_bytes(session, &result->entry,
                           ggml_type_of(result->request.encoding, TNSR_F32));
    result->node = NULL;
    return result_finish(session, result);
}

static tnsr_status convert(struct session *session, struct result *result,
                           const struct ggml_type *type)
{
    struct tensor_entry *entry = &result->entry;
    if (!dtype_is_float(entry->dtype) || row_length(entry) % type->values)
        return fail_usage(session->error,
                          "--quantize: '%s' is %s of shape %s, but %s takes floats in rows of a "
                          "multiple of %d",
                          entry->name, dtype_name(entry->dtype), SHAPE_TEXT(&entry->shape),
                          type->name, type->values);
    result->reduction = NULL;
    if (type->values == 1) {
        result->dtype = (struct given_dtype){true, entry->dtype = type->dtype};
        result->keeps_dtype = result->is_cast = true;
        if (result->node)
            TRY_NODE(session,
                     result->node = cast_to_dtype(&session->graph, result->node, type->dtype));
        return TNSR_OK;
    }
    result->quantises_to = type;
    result->request.encoding = type->name;
    if (result->node)
        TRY_NODE(session, result->node = encodings_apply(session, result, result->node));
    return count_bytes(session, entry, type);
}

/* Under --each, a result that stands for its lead has that one's encoding. */
static tnsr_status inherit(struct session *session, struct result *result)
{
    const struct ggml_type *type = ggml_type_of(result->input.entry->decoding.encoding, TNSR_F32);
    if (type->is_written)
        return convert(session, result, type);
    return with_hint(fail_usage(session->error, "%s: it is %s, which tnsr reads but does not write",
                                result->entry.name, type->name),
                     session->error,
                     "give another encoding with --quantize, or plain numbers with --dtype");
}

static tnsr_status choose(struct session *session, struct result *result, bool *has_matched)
{
    const struct tensor_entry *input = result->input.entry;
    const char *stored = input ? input->decoding.encoding : NULL;
    const bool has_dtype = session->settings->dtype.is_given && !result->keeps_dtype;
    const struct ggml_type *type = NULL;
    if (result->request.encoding || result->request.is_copied)
        return TNSR_OK;
    TRY(find_rule(session, result, has_matched, &type));
    if (input && result->is_unchanged && encodings_can_copy(session, result->input) &&
        (!type || type->name == stored))
        return copy_blocks(session, result);
    if (type)
        return convert(session, result, type);
    if (has_dtype && input && tensor_ref_file(result->input)->format->can.holds_blocks)
        result->request.retyping = TYPE_CHANGED;
    return stored && result->builder && !has_dtype && !result->is_cast &&
                   dtype_is_float(result->entry.dtype)
               ? inherit(session, result)
               : TNSR_OK;
}

tnsr_status encodings_choose(struct session *session, struct results *results)
{
    const struct words rules = session->settings->quantisations;
    bool *has_matched = ARENA_NEW(&session->arena, bool, rules.count);
    TRY_ALLOC(has_matched, session->error);
    for (int i = 0; output_format(session)->can.holds_blocks && i < results->count; i++)
        TRY(choose(session, results->items[i], has_matched));
    for (int i = 0; i < rules.count; i++)
        if (!has_matched[i])
            return with_hint(
                fail_usage(session->error, "--quantize %s: it takes no tensor", rules.items[i]),
                session->error,
                "a bare TYPE takes matrices named *weight whose rows are whole blocks; "
                "PATTERN=TYPE takes any names");
    return TNSR_OK;
}
