/* Chooses the instruction set at run time. */
#include <stdlib.h>

#include "base/text.h"
#include "cpu/kernels.h"

#if defined(__x86_64__)
extern const struct kernels kernels_baseline, kernels_avx2, kernels_avx512;

const struct kernels *const *kernels_supported(void)
{
    static const struct kernels *const sets[3][4] = {
        {&kernels_baseline},
        {&kernels_baseline, &kernels_avx2},
        {&kernels_baseline, &kernels_avx2, &kernels_avx512}};
    /* Every processor with AVX2 and FMA also has F16C. */
    const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
                        __builtin_cpu_supports("avx512dq");
    return sets[avx2 + avx512];
}
#else
extern const struct kernels kernels_neon;

const struct kernels *const *kernels_supported(void)
{
    static const struct kernels *const sets[] = {&kernels_neon, NULL};
    return sets;
}
#endif

tnsr_status kernels_select(const struct kernels **kernels, tnsr_error *error)
{
    const struct kernels *const *sets = kernels_supported();
    const char *forced = getenv("TNSR_ISA"), *names[8] = {0};
    int index = 0;
    for (int i = 0; sets[i]; index = i++)
        names[i] = sets[i]->name;
    if (forced && *forced &&
        text_choose("TNSR_ISA, on this processor", forced, names, &index, error) != TNSR_OK)
        return error->status = TNSR_ERROR_DEVICE;
    *kernels = sets[index];
    return TNSR_OK;
}

map_kernel *kernels_find_map(const struct kernels *kernels, enum op op, tnsr_dtype from,
                             tnsr_dtype to)
{
    if (op_is_conversion(op))
        return kernels->conversion(op, from, to);
    if (dtype_is_complex(from) && dtype_is_complex(to))
        return complex_map(op, from);
    return kernels->by_type[dtype_part(from)].maps[op];
}

const struct fold_kernel *kernels_find_fold(const struct kernels *kernels, enum fold_op op,
                                            tnsr_dtype compute_type)
{
    return &(fold_table[op].is_report ? kernels->by_type[compute_type].reports
                                      : kernels->by_type[compute_type].folds)[op];
}
