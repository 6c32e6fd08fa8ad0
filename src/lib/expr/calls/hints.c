/* The spellings that are refused with a hint, and the names of NumPy's that tnsr lacks. */
#include "expr/calls/hints.h"

#include "base/sizes.h"
#include "base/text.h"
#include "expr/calls/function.h"

#define TORCH "that is PyTorch's; NumPy's is "

/* PyTorch's names are not taken as aliases, as many of its results differ: its std divides by n -
 * 1, and its max gives two. */
static const char *const spellings[][2] = {
    {"torch F", "tnsr has NumPy's functions, and not PyTorch's: write np.NAME, or NAME alone"},
    {"dim dims", TORCH "axis="},
    {"keepdim", TORCH "keepdims="},
    {"unbiased", TORCH "ddof=1"},
    {"unsqueeze", TORCH "expand_dims(x, axis)"},
    {"permute t", TORCH "transpose(x, axes), or x.T"},
    {"cat", TORCH "concatenate([a, b], axis)"},
    {"clamp clamp_min clamp_max", TORCH "clip(x, lo, hi)"},
    {"expand", TORCH "broadcast_to(x, shape)"},
    {"gather", TORCH "take_along_axis(x, indices, axis)"},
    {"index_select", TORCH "take(x, indices, axis)"},
    {"masked_fill", TORCH "where(mask, value, x)"},
    {"chunk", TORCH "array_split(x, n, axis)"},
    {"unbind", TORCH "unstack(x, axis)"},
    {"repeat_interleave", TORCH "repeat(x, repeats, axis)"},
    {"mm bmm mv", TORCH "a @ b"},
    {"view", TORCH "x.reshape(shape)"},
    {"numel", TORCH "x.size"},
    {"tensor from_numpy", TORCH "array(x)"},
    {"to type", TORCH "x.astype(dtype)"},
    {"float", TORCH "x.astype(np.float32)"},
    {"double", TORCH "x.astype(np.float64)"},
    {"half", TORCH "x.astype(np.float16)"},
    {"int", TORCH "x.astype(np.int32)"},
    {"long", TORCH "x.astype(np.int64)"},
    {"short", TORCH "x.astype(np.int16)"},
    {"byte", TORCH "x.astype(np.uint8)"},
    {"contiguous detach clone cpu cuda numpy", "that is PyTorch's, and can be left out"},
    {"ln", "write log(x)"},
    {"avg", "write mean(x)"},
    {"sd stdev stddev", "write std(x)"},
    {"variance", "write var(x)"},
    {"seed default_rng RandomState",
     "give --seed N, and call np.random.normal and the others directly"},
    {"load loadtxt genfromtxt fromfile", "give the file as an operand: x=FILE"},
    {"print save savez savetxt", "the last statement is the result, and -o FILE saves it"},
    {"out", "no value is ever changed; write y = f(x)"},
    {"shuffle", "no value is ever changed; write x = permutation(x)"},
    {"fill put put_along_axis fill_diagonal putmask", "assign to a part: x[...] = value; x"},
    {"mgrid ogrid", "write meshgrid(..., indexing='ij'), or indices(shape)"},
};

bool hint_other_spelling(tnsr_error *error, const char *word)
{
    for (int i = 0; i < COUNT_OF(spellings); i++) {
        if (text_find_word(spellings[i][0], ' ', word) >= 0) {
            error_hint(error, "%s", spellings[i][1]);
            return true;
        }
    }
    return false;
}

/* These must not be taken for misspellings of others. */
static const char lacking[] =
    "apply_along_axis apply_over_axes bitwise_count block bmat cummax cummin ediff1d frexp "
    "fromfunction gcd histogram2d histogramdd i0 in1d isnat kaiser lcm packbits piecewise poly "
    "polyder "
    "polyint ldexp rollaxis roots setxor1d tensorinv tensorsolve trim_zeros unpackbits vectorize";

void fail_unknown_function(tnsr_error *error, const char *prefix, const char *name)
{
    const bool is_lacking = text_find_word(lacking, ' ', name) >= 0;
    struct nearest nearest = {.word = name};
    error_set(error, TNSR_ERROR_USAGE, "unknown function '%s%s'%s",
              prefix && strcmp(prefix, METHOD_PREFIX) != 0 ? prefix : "", name,
              is_lacking ? ": NumPy has it, but tnsr lacks it" : "");
    if (is_lacking || hint_other_spelling(error, name))
        return;
    for (const struct family *const *family = function_families; *family; family++)
        for (const struct function *f = (*family)->rows; f->name; f++)
            if (f->summary && function_find(prefix, f->name))
                nearest_offer(&nearest, f->name);
    for (int i = 0; i < DTYPE_COUNT; i++)
        nearest_offer(&nearest, dtype_name((tnsr_dtype)i));
    if (!nearest_hint(&nearest, error))
        error_hint(error, "tnsr run-op --list shows them all");
}
