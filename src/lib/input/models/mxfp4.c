/* MXFP4. X_blocks has 32 floats of 4 bits in each 16 bytes, the low half first, and X_scales a
 * power of two for each such block. The plain model has a stack of experts' matrices transposed. */
#include "base/text.h"
#include "input/models/quantised.h"

#define CODES "_blocks"
#define SCALES "_scales"

static const char formula[] =
    "at = arange(s.shape[-1] * 32); b = b.reshape(*s.shape[:-1], at.size // 2)\n"
    "codes = view(u4(take(b.mT, at // 2, -2) >> u8(at % 2 * 4)[:, None] & 15), f4e2m1)\n"
    "w = f32(codes) * f32(view(take(s.mT, at // 32, -2), f8e8m0))\n"
    "if w.ndim == 2: return w.T\n"
    "w";

static tnsr_status decode(const struct dequantising *q, const struct tensor_entry *codes)
{
    const struct model *model = q->model;
    if (!text_ends_with(codes->name, CODES))
        return TNSR_OK;
    const size_t stem = strlen(codes->name) - strlen(CODES);
    const struct tensor_entry *scales = model_find(model, codes->name, stem, SCALES);
    struct shape shape = model_shape(model, codes);
    if (!scales || !entry_is_tensor(scales) || codes->dtype != TNSR_U8 ||
        (scales->dtype != TNSR_U8 && scales->dtype != TNSR_F8E8M0) || shape.rank < 3 ||
        shape.rank > 4 || shape.dims[--shape.rank] != 16)
        return TNSR_OK;
    const struct shape scale_shape = model_shape(model, scales);
    if (!shape_equal(&shape, &scale_shape))
        return TNSR_OK;
    shape.dims[shape.rank - 1] *= 32;
    if (shape.rank == 3)
        shape = (struct shape){3, {shape.dims[0], shape.dims[2], shape.dims[1]}};
    return quantised_replace(
        q, stem, "", &shape,
        &(struct derivation){formula,
                             {model_part(model, "b", codes), model_part(model, "s", scales)}});
}

static bool is_part(const struct tensor_entry *entry)
{
    return text_ends_with(entry->name, CODES) || text_ends_with(entry->name, SCALES);
}

const struct convention convention_mxfp4 = {"mxfp4", .decode = decode, .is_part = is_part};
