/* Where each field lies in the headers of NIfTI-1 and NIfTI-2. */
#include <math.h>

#include "base/sizes.h"
#include "formats/nifti/nifti.h"
#include "tensor/scalar.h"

const struct nifti_type nifti_types[] = {
    {2, TNSR_U8},     {4, TNSR_I16},     {8, TNSR_I32},     {16, TNSR_F32},     {32, TNSR_C64},
    {64, TNSR_F64},   {256, TNSR_I8},    {512, TNSR_U16},   {768, TNSR_U32},    {1024, TNSR_I64},
    {1280, TNSR_U64}, {1792, TNSR_C128}, {128, TNSR_U8, 3}, {2304, TNSR_U8, 4}, {0}};

static const struct header_field {
    const char *name;
    struct place {
        int offset;
        tnsr_dtype dtype;
    } in[2];
    int text_bytes;
} fields[] = {
    [NIFTI_DIM] = {"dim", {{40, TNSR_I16}, {16, TNSR_I64}}},
    [NIFTI_DATATYPE] = {"datatype", {{70, TNSR_I16}, {12, TNSR_I16}}},
    [NIFTI_BITPIX] = {"bitpix", {{72, TNSR_I16}, {14, TNSR_I16}}},
    [NIFTI_PIXDIM] = {"pixdim", {{76, TNSR_F32}, {104, TNSR_F64}}},
    [NIFTI_VOX_OFFSET] = {"vox_offset", {{108, TNSR_F32}, {168, TNSR_I64}}},
    [NIFTI_SLOPE] = {"scl_slope", {{112, TNSR_F32}, {176, TNSR_F64}}},
    [NIFTI_INTERCEPT] = {"scl_inter", {{116, TNSR_F32}, {184, TNSR_F64}}},
    [NIFTI_QUATERNION] = {"quatern", {{256, TNSR_F32}, {352, TNSR_F64}}},
    [NIFTI_SROW] = {"srow", {{280, TNSR_F32}, {400, TNSR_F64}}},
    [NIFTI_QFORM_CODE] = {"qform_code", {{252, TNSR_I16}, {344, TNSR_I32}}},
    [NIFTI_SFORM_CODE] = {"sform_code", {{254, TNSR_I16}, {348, TNSR_I32}}},
    {"xyzt_units", {{123, TNSR_U8}, {500, TNSR_I32}}},
    {"toffset", {{136, TNSR_F32}, {216, TNSR_F64}}},
    {"descrip", {{148}, {240}}, 80},
    {"aux_file", {{228}, {320}}, 24},
    {"cal_min", {{128, TNSR_F32}, {200, TNSR_F64}}},
    {"cal_max", {{124, TNSR_F32}, {192, TNSR_F64}}},
    {"intent_code", {{68, TNSR_I16}, {504, TNSR_I32}}},
    {"intent_name", {{328}, {508}}, 16},
    {"intent_p1", {{56, TNSR_F32}, {80, TNSR_F64}}},
    {"intent_p2", {{60, TNSR_F32}, {88, TNSR_F64}}},
    {"intent_p3", {{64, TNSR_F32}, {96, TNSR_F64}}},
    {"dim_info", {{39, TNSR_U8}, {524, TNSR_U8}}},
    {"slice_code", {{122, TNSR_U8}, {496, TNSR_I32}}},
    {"slice_start", {{74, TNSR_I16}, {224, TNSR_I64}}},
    {"slice_end", {{120, TNSR_I16}, {232, TNSR_I64}}},
    {"slice_duration", {{132, TNSR_F32}, {208, TNSR_F64}}},
};

double nifti_get(const struct nifti_header *header, enum nifti_field field, int index)
{
    const struct place place = fields[field].in[header->version - 1];
    return fixed_get(&header->fixed, place.offset, place.dtype, index);
}

void nifti_set(struct nifti_header *header, enum nifti_field field, int index, double value)
{
    const struct place place = fields[field].in[header->version - 1];
    fixed_set(&header->fixed, place.offset, place.dtype, index, value);
}

bool nifti_read_plain(const struct nifti_header *header, struct attributes *attributes,
                      struct arena *arena)
{
    bool has_room = true;
    for (const struct header_field *field = fields + NIFTI_PLAIN;
         has_room && field < fields + COUNT_OF(fields); field++) {
        const struct place place = field->in[header->version - 1];
        if (field->text_bytes) {
            const char *text =
                fixed_get_text(&header->fixed, place.offset, field->text_bytes, arena);
            has_room =
                text && (!*text || attributes_set_text(attributes, arena, field->name, text));
            continue;
        }
        const double value = fixed_get(&header->fixed, place.offset, place.dtype, 0);
        if (value != 0 && isfinite(value) && value <= dtype_table[place.dtype].max)
            has_room = attributes_set_number(attributes, arena, field->name, place.dtype, value);
    }
    return has_room;
}

bool nifti_write_plain(struct nifti_header *header, const struct attribute *attribute)
{
    const struct header_field *field = fields + NIFTI_PLAIN;
    while (field < fields + COUNT_OF(fields) && strcmp(field->name, attribute->name) != 0)
        field++;
    if (field == fields + COUNT_OF(fields) || ELEMENT_COUNT(&attribute->shape) != 1 ||
        !attribute->texts != !field->text_bytes)
        return false;
    const struct place place = field->in[header->version - 1];
    if (attribute->texts)
        return fixed_set_text(&header->fixed, place.offset, field->text_bytes, attribute->texts[0]);
    const long double value = scalar_get(attribute->dtype, attribute->numbers, 0);
    const struct dtype_traits *traits = &dtype_table[place.dtype];
    if (!(value >= traits->min && value <= traits->max) ||
        (dtype_is_integer(place.dtype) && value != truncl(value)))
        return false;
    fixed_set(&header->fixed, place.offset, place.dtype, 0, (double)value);
    return true;
}
