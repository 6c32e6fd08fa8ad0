/* Gathers the kernels of one instruction set. */
#include "cpu/kernels/isa.h"

#define LANES(X) \
    X(TNSR_I32, i32) X(TNSR_I64, i64) X(TNSR_U64, u64) X(TNSR_F32, f32) X(TNSR_F64, f64)

#define DECLARE(dtype, lane)                                                            \
    extern map_kernel *const FOR_ISA(maps_##lane)[];                                    \
    extern const struct fold_kernel FOR_ISA(folds_##lane)[], FOR_ISA(reports_##lane)[]; \
    product_kernel FOR_ISA(product_##lane);
#define ROW(dtype, lane)                                                             \
    [dtype] = {FOR_ISA(maps_##lane), FOR_ISA(folds_##lane), FOR_ISA(reports_##lane), \
               FOR_ISA(product_##lane)},
#define QUOTE_(name) #name
#define QUOTE(name) QUOTE_(name)

LANES(DECLARE)
extern const struct fold_kernel FOR_ISA(order);
extern const struct key_kernels FOR_ISA(keys)[];

const struct kernels FOR_ISA(kernels) = {
    QUOTE(ISA),      {LANES(ROW)},  FOR_ISA(find_conversion),         FOR_ISA(copy_plane),
    &FOR_ISA(order), FOR_ISA(keys), .rivals_blas = VECTOR_BYTES >= 32};
