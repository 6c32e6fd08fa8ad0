#include "vulkan/modules.h"

#include "shaders.h"

#define MODULE(name) ((struct kernel_source){name, sizeof(name)})

struct kernel_source module_for_map(bool with_i64, bool with_f64)
{
    return with_i64   ? (with_f64 ? MODULE(map_i64_f64) : MODULE(map_i64))
           : with_f64 ? MODULE(map_f64)
                      : MODULE(map_plain);
}

struct kernel_source module_for_fold(bool with_f64)
{
    return with_f64 ? MODULE(fold_f64) : MODULE(fold_plain);
}

struct kernel_source module_for_product(tnsr_dtype lane)
{
    return lane == TNSR_F32   ? MODULE(product_f32)
           : lane == TNSR_F64 ? MODULE(product_f64)
           : lane == TNSR_I32 ? MODULE(product_i32)
                              : MODULE(product_i64);
}

struct kernel_source module_for_cooperative(int fragment_kind)
{
#ifdef TNSR_COOPERATIVE
    return fragment_kind == FRAGMENT_F16  ? MODULE(cooperative_f16)
           : fragment_kind == FRAGMENT_I8 ? MODULE(cooperative_i8)
                                          : MODULE(cooperative_u8);
#else
    (void)fragment_kind;
    return (struct kernel_source){0};
#endif
}
