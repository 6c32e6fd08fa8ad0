/* Weights in 8-bit floats, X.weight, times X.weight_scale or X.weight_scale_inv. Whatever its name
 * says, the second is a factor too. There is one for the tensor, for each channel or for each
 * block. */
#include "base/sizes.h"
#include "base/text.h"
#include "input/models/quantised.h"

static const char *const scale_endings[] = {"_scale", "_scale_inv"};
/* These stand beside X.weight, for its inputs and outputs. */
static const char *const activation_endings[] = {"input_scale", "input_scale_ub", "output_scale",
                                                 "activation_scale"};
/* These are for the cache of keys and values. */
static const char *const cache_endings[] = {".k_scale", ".v_scale", ".kv_scale", ".q_scale",
                                            ".prob_scale"};

/* A scale of bytes is a power of two. The last block of an axis may be cut short. */
static const char formula[] = "if s.dtype == u8: s = view(s, f8e8m0)\n"
                              "if s.size == 1: return f32(w) * f32(reshape(s, []))\n"
                              "for k in range(w.ndim - s.ndim): s = s[..., None]\n"
                              "if columns > 1: s = repeat(s, columns, -1)[..., :w.shape[-1]]\n"
                              "if rows > 1: s = repeat(s, rows, -2)[..., :w.shape[-2], :]\n"
                              "f32(w) * f32(s)";

bool fp8_is_code(const struct tensor_entry *entry)
{
    return entry && entry_is_tensor(entry) &&
           (entry->dtype == TNSR_F8E4M3 || entry->dtype == TNSR_F8E5M2);
}

/* The extent of a block along the last axis but one, or the last, as the settings give it; or 0. */
static int64_t stated_block(const cJSON *settings, int axis)
{
    const cJSON *sizes = json_find_member(settings, "weight_block_size");
    long double value;
    sizes = sizes ? sizes : json_find_member(settings, "block_structure");
    return cJSON_IsArray(sizes) && json_is_integer(cJSON_GetArrayItem(sizes, axis)) &&
                   json_read_number(cJSON_GetArrayItem(sizes, axis), &value) && value >= 1 &&
                   value <= INT32_MAX
               ? (int64_t)value
               : 0;
}

static bool block_fits(int64_t block, int64_t extent, int64_t scales)
{
    return block > 0 && ceil_div(extent, block) == scales;
}

/* Unstated, a block divides its axis or is a power of two. Where both can be, this gives 0. */
static int64_t infer_block(int64_t extent, int64_t scales)
{
    int64_t power = 1;
    while (ceil_div(extent, power) > scales)
        power *= 2;
    if (!block_fits(power, extent, scales))
        return extent % scales == 0 ? extent / scales : 0;
    return extent % scales == 0 && extent / scales != power ? 0 : power;
}

/* A block of 1 stands for an axis along which the scales broadcast as they are. */
static bool find_blocks(const cJSON *settings, const struct shape *weight,
                        const struct shape *scale, int64_t blocks[2])
{
    int64_t extents[2] = {1, 1}, scales[2] = {1, 1};
    if (shape_count(scale) == 1)
        return true;
    if (scale->rank > weight->rank || shape_count(scale) == 0)
        return false;
    for (int i = 0; i < scale->rank; i++) {
        const int axis = i - (weight->rank - 2);
        if (scale->dims[i] == 1 || scale->dims[i] == weight->dims[i])
            continue;
        if (axis < 0 || scale->dims[i] > weight->dims[i])
            return false;
        extents[axis] = weight->dims[i];
        scales[axis] = scale->dims[i];
        blocks[axis] = stated_block(settings, axis) ? stated_block(settings, axis)
                                                    : infer_block(extents[axis], scales[axis]);
    }
    /* Blocks are mostly square, which settles an axis that is in doubt. */
    for (int axis = 0; axis < 2; axis++)
        blocks[axis] = blocks[axis] ? blocks[axis] : blocks[1 - axis];
    return block_fits(blocks[0], extents[0], scales[0]) &&
           block_fits(blocks[1], extents[1], scales[1]);
}

static tnsr_status refuse(struct model *model, const struct tensor_entry *codes, const char *reason)
{
    const struct shape shape = model_shape(model, codes);
    return model_derive(
        model, codes->name, codes->dtype, &shape,
        &(struct derivation){.parts = {model_part(model, "w", codes)}, .refusal = reason});
}

static tnsr_status decode(const struct dequantising *q, const struct tensor_entry *codes)
{
    struct model *model = q->model;
    const size_t length = strlen(codes->name);
    const struct tensor_entry *plain = model_find(model, codes->name, length, scale_endings[0]),
                              *inverse = model_find(model, codes->name, length, scale_endings[1]),
                              *scale = plain ? plain : inverse;
    int64_t blocks[2] = {1, 1};
    if (!fp8_is_code(codes) || !scale)
        return TNSR_OK;
    const struct shape shape = model_shape(model, codes), scale_shape = model_shape(model, scale);
    if (model->selection->series && !model->stacked)
        return refuse(model, codes, "it is quantised, so only --stack-files can join its files");
    if ((plain && inverse) || model_find(model, codes->name, length, "_zero_point") ||
        model_find(model, codes->name, length, "_scale_2"))
        return refuse(
            model, codes,
            "it is quantised with a zero point or two scales, which tnsr does not decode");
    if (!entry_is_tensor(scale) || !(dtype_is_float(scale->dtype) || scale->dtype == TNSR_U8) ||
        !find_blocks(q->settings, &shape, &scale_shape, blocks))
        return refuse(model, codes,
                      "it is quantised, and its scales fit neither its channels nor a "
                      "weight_block_size in config.json");
    TRY(quantised_replace(
        q, length, "", &shape,
        &(struct derivation){formula,
                             {model_part(model, "w", codes), model_part(model, "s", scale)},
                             {{"rows", (double)blocks[0]}, {"columns", (double)blocks[1]}}}));
    const size_t stem = text_ends_with(codes->name, "weight") ? length - strlen("weight") : 0;
    for (int i = 0; stem && i < COUNT_OF(activation_endings); i++) {
        const struct tensor_entry *other =
            model_find(model, codes->name, stem, activation_endings[i]);
        if (other)
            TRY(quantised_absorb(model, other, model_get(model, codes->name)));
    }
    return TNSR_OK;
}

tnsr_status fp8_drop_activation_scales(struct model *model)
{
    for (int i = 0; model->is_dequantised && i < model->count; i++)
        for (int k = 0; model->entries[i] && k < COUNT_OF(cache_endings); k++)
            if (text_ends_with(model->entries[i]->name, cache_endings[k]))
                TRY(quantised_absorb(model, model->entries[i], model->entries[i]));
    return TNSR_OK;
}

static bool is_part(const struct tensor_entry *entry)
{
    return fp8_is_code(entry) || text_ends_with(entry->name, "weight_scale") ||
           text_ends_with(entry->name, scale_endings[1]);
}

const struct convention convention_fp8 = {"fp8", .decode = decode, .is_part = is_part};
