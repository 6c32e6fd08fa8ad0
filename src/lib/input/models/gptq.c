/* GPTQ. X.qweight has each output's codes of 2, 3, 4 or 8 bits as one stream of bits down its
 * column of words, and X.qzeros each group's zero points along its row. X.scales has a row for each
 * group too, and X.g_idx gives each input its group. The first format stores zero points less 1. */
#include "base/sizes.h"
#include "base/text.h"
#include "input/models/quantised.h"

#define CODES ".qweight"

/* Takes apart each column of words. Only codes of 3 bits lie across two. */
#define UNPACK(x)                                                                                \
    "at = arange(0, " x ".shape[0] * 32, bits); words = " x                                      \
    "[at // 32]; shifts = i32(at % 32)[:, None]\n"                                               \
    "if bits == 3: words = i64(words) & 0xffffffff | (i64(" x "[(at + 2) // 32]) & 3) << 32\n" x \
    " = i32(words >> shifts & (1 << bits) - 1)\n"

static const char formula[] = "codes = view(q, i32); zeros = view(z, i32).T\n" UNPACK("codes")
    UNPACK("zeros") "zeros = zeros.T + lessened & (1 << bits) - 1\n"
                    "if g is None: g = arange(codes.shape[0]) // group\n"
                    "g = _provided(g, g >= 0, 'a group is negative')\n"
                    "(f32(codes - zeros[g]) * f32(s)[g]).T";

static const char *const format_keys[] = {"checkpoint_format", "format"};

static const char *find_odd_setting(const cJSON *settings)
{
    for (int i = 0; i < COUNT_OF(format_keys); i++)
        if (!quantised_setting_is(settings, format_keys[i], "gptq gptq_v2"))
            return format_keys[i];
    return cJSON_IsTrue(json_member(settings, "is_marlin_format")) ? "is_marlin_format" : NULL;
}

static bool has_lessened_zeros(const cJSON *settings)
{
    const char *key = format_keys[!cJSON_IsString(json_member(settings, format_keys[0]))];
    return quantised_setting_is(settings, key, "gptq");
}

/* The inputs in a group, where they are in order; 0 if that cannot be told. */
static int64_t group_size(const cJSON *settings, int64_t inputs, int64_t groups)
{
    long double stated;
    if (cJSON_IsTrue(json_member(settings, "desc_act")) && groups > 1)
        return 0;
    if (json_is_integer(json_member(settings, "group_size")) &&
        json_read_number(json_member(settings, "group_size"), &stated) && stated >= 1 &&
        stated <= inputs && ceil_div(inputs, (int64_t)stated) == groups)
        return (int64_t)stated;
    return inputs % groups == 0 ? inputs / groups : 0;
}

static tnsr_status decode(const struct dequantising *q, const struct tensor_entry *codes)
{
    const struct model *model = q->model;
    if (!text_ends_with(codes->name, CODES))
        return TNSR_OK;
    const size_t stem = strlen(codes->name) - strlen(CODES);
    const struct tensor_entry *zeros = model_find(model, codes->name, stem, ".qzeros"),
                              *scales = model_find(model, codes->name, stem, ".scales"),
                              *groups = model_find(model, codes->name, stem, ".g_idx");
    int64_t c[2], z[2], s[2];
    if (!quantised_is_matrix(model, codes, true, c) ||
        !quantised_is_matrix(model, zeros, true, z) ||
        !quantised_is_matrix(model, scales, false, s) || c[1] != s[1] || z[0] != s[0] ||
        z[1] * 32 % s[1])
        return TNSR_OK;
    /* Layers may have other widths than the settings give, so the shapes decide. */
    const int64_t bits = z[1] * 32 / s[1];
    if ((bits != 2 && bits != 3 && bits != 4 && bits != 8) || c[0] * 32 % bits)
        return TNSR_OK;
    const int64_t inputs = c[0] * 32 / bits, group = group_size(q->settings, inputs, s[0]);
    const struct shape listed = groups ? model_shape(model, groups) : (struct shape){0};
    if (groups ? !entry_is_tensor(groups) || !dtype_is_integer(groups->dtype) ||
                     !shape_equal(&listed, &(struct shape){1, {inputs}})
               : group == 0)
        return TNSR_OK;
    return quantised_replace(
        q, stem, ".weight", &(struct shape){2, {c[1], inputs}},
        &(struct derivation){formula,
                             {model_part(model, "q", codes), model_part(model, "z", zeros),
                              model_part(model, "s", scales), model_part(model, "g", groups)},
                             {{"bits", (double)bits},
                              {"group", (double)group},
                              {"lessened", has_lessened_zeros(q->settings)}}});
}

static bool is_part(const struct tensor_entry *entry)
{
    return text_ends_with(entry->name, CODES) || text_ends_with(entry->name, ".qzeros") ||
           text_ends_with(entry->name, ".scales") || text_ends_with(entry->name, ".g_idx");
}

const struct convention convention_gptq = {"gptq", find_odd_setting, decode, is_part};
