/* Gathers the kernels of one instruction set. */
#include "cpu/kernels/isa.h"

#define COMPUTE_TYPES(X) \
    X(TNSR_I32, i32) X(TNSR_I64, i64) X(TNSR_U64, u64) X(TNSR_F32, f32) X(TNSR_F64, f64)

#define DECLARE(dtype, compute_type)                                    \
    extern map_kernel *const FOR_ISA(maps_##compute_type)[];            \
    extern const struct fold_kernel FOR_ISA(folds_##compute_type)[],    \
        FOR_ISA(reports_##compute_type)[];                              \
    extern const struct window_kernels FOR_ISA(windows_##compute_type); \
    extern const struct gufunc_kernel FOR_ISA(fourier_##compute_type),  \
        FOR_ISA(resample_##compute_type);                               \
    product_kernel FOR_ISA(product_##compute_type);
#define ROW(dtype, compute_type)                                                   \
    [dtype] = {FOR_ISA(maps_##compute_type),     FOR_ISA(folds_##compute_type),    \
               FOR_ISA(reports_##compute_type),  FOR_ISA(product_##compute_type),  \
               &FOR_ISA(windows_##compute_type), &FOR_ISA(fourier_##compute_type), \
               &FOR_ISA(resample_##compute_type)},
#define QUOTE_(name) #name
#define QUOTE(name) QUOTE_(name)

COMPUTE_TYPES(DECLARE)
extern const struct gufunc_kernel FOR_ISA(order), FOR_ISA(quantise);
extern const struct key_kernels FOR_ISA(keys)[];

const struct kernels FOR_ISA(kernels) = {QUOTE(ISA),
                                         {COMPUTE_TYPES(ROW)},
                                         FOR_ISA(find_conversion),
                                         FOR_ISA(copy_plane),
                                         &FOR_ISA(order),
                                         FOR_ISA(keys),
                                         &FOR_ISA(quantise),
                                         .rivals_blas = VECTOR_BYTES >= 32};
