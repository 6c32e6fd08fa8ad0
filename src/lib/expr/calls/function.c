/* Finds a function by its name. The rows are in tables/, a file for a few families. */
#include "expr/calls/function.h"

#include "base/sizes.h"
#include "base/text.h"
#include "expr/tables/rows.h"

const struct family *const function_families[] = {&binary_family,
                                                  &unary_family,
                                                  &neural_family,
                                                  &choice_family,
                                                  &reduction_family,
                                                  &along_axis_family,
                                                  &statistics_family,
                                                  &order_family,
                                                  &counting_family,
                                                  &indexing_family,
                                                  &product_family,
                                                  &making_family,
                                                  &random_family,
                                                  &dtype_family,
                                                  &shape_family,
                                                  &joining_family,
                                                  &fitting_family,
                                                  &window_family,
                                                  &filter_family,
                                                  &fourier_family,
                                                  &linalg_family,
                                                  &helper_family,
                                                  NULL};

const char *function_take_prefix(const char **text)
{
    /* Longer ones stand before their beginnings. */
    static const char *const prefixes[][2] = {{"np.linalg.", "np.linalg."},
                                              {"numpy.linalg.", "np.linalg."},
                                              {"np.fft.", "np.fft."},
                                              {"numpy.fft.", "np.fft."},
                                              {"scipy.fft.", "np.fft."},
                                              {"np.random.", "np.random."},
                                              {"numpy.random.", "np.random."},
                                              {"np.lib.stride_tricks.", "np."},
                                              {"numpy.lib.stride_tricks.", "np."},
                                              {"np.", "np."},
                                              {"numpy.", "np."},
                                              {"scipy.ndimage.", "ndimage."},
                                              {"ndimage.", "ndimage."}};
    for (int i = 0; i < COUNT_OF(prefixes); i++) {
        if (text_starts_with(*text, prefixes[i][0])) {
            *text += strlen(prefixes[i][0]);
            return prefixes[i][1];
        }
    }
    return NULL;
}

/* Another module's function of the same name would be another function: np.random.power is. */
static bool is_reached(const struct family *family, const char *prefix)
{
    return !prefix || strcmp(prefix, "np.") == 0 || strcmp(prefix, METHOD_PREFIX) == 0 ||
           (family->prefix && strcmp(prefix, family->prefix) == 0);
}

const struct function *function_find(const char *prefix, const char *name)
{
    const struct function *bare = NULL;
    for (const struct family *const *family = function_families; *family; family++) {
        const bool reaches = is_reached(*family, prefix);
        for (const struct function *f = (*family)->rows; f->name; f++) {
            if (prefix && text_starts_with(f->name, prefix) &&
                strcmp(f->name + strlen(prefix), name) == 0)
                return f;
            if (reaches && ((*f->name == *name && strcmp(f->name, name) == 0) ||
                            (f->aliases && text_find_word(f->aliases, ' ', name) >= 0)))
                bare = f;
            if (bare && !prefix)
                return bare;
        }
    }
    return bare;
}
