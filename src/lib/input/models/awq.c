/* AWQ in its GEMM packing. X.qweight has a row for each input, and X.qzeros and X.scales one for
 * each group of inputs. A word has the 4-bit codes of eight outputs, the even ones first. */
#include "base/text.h"
#include "input/models/quantised.h"

#define CODES ".qweight"

static const char formula[] =
    "at = arange(s.shape[1]); shifts = i32([0, 16, 4, 20, 8, 24, 12, 28])[at % 8][:, None]\n"
    "codes, zeros = [view(x, i32).T[at // 8] >> shifts & 15 for x in (q, z)]\n"
    "group = arange(q.shape[0]) * s.shape[0] // q.shape[0]\n"
    "f32(codes - zeros[:, group]) * f32(s).T[:, group]";

static const char *find_odd_setting(const cJSON *settings)
{
    if (!quantised_setting_is(settings, "version", "gemm"))
        return "version";
    if (!quantised_setting_is(settings, "format", "gemm"))
        return "format";
    if (!quantised_setting_is(settings, "checkpoint_format", "gemm"))
        return "checkpoint_format";
    return strcmp(json_member_text(settings, "backend"), "llm-awq") == 0 ? "backend" : NULL;
}

static tnsr_status decode(const struct dequantising *q, const struct tensor_entry *codes)
{
    const struct model *model = q->model;
    if (!text_ends_with(codes->name, CODES))
        return TNSR_OK;
    const size_t stem = strlen(codes->name) - strlen(CODES);
    const struct tensor_entry *zeros = model_find(model, codes->name, stem, ".qzeros"),
                              *scales = model_find(model, codes->name, stem, ".scales");
    int64_t c[2], z[2], s[2];
    if (!quantised_is_matrix(model, codes, true, c) ||
        !quantised_is_matrix(model, zeros, true, z) ||
        !quantised_is_matrix(model, scales, false, s) || c[1] != z[1] || c[1] * 8 != s[1] ||
        z[0] != s[0] || c[0] % s[0])
        return TNSR_OK;
    return quantised_replace(
        q, stem, ".weight", &(struct shape){2, {s[1], c[0]}},
        &(struct derivation){formula,
                             {model_part(model, "q", codes), model_part(model, "z", zeros),
                              model_part(model, "s", scales)}});
}

/* That includes the scales by which some activations are divided, which a plain model lacks. */
static bool is_part(const struct tensor_entry *entry)
{
    return text_ends_with(entry->name, CODES) || text_ends_with(entry->name, ".qzeros") ||
           text_ends_with(entry->name, ".scales");
}

const struct convention convention_awq = {"awq", find_odd_setting, decode, is_part};
