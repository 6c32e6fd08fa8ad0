/* Picks the compiled shader that suits a device and a compute type. */
#include "vulkan/modules.h"

#include "shaders.h"

#define MODULE(name) ((struct kernel_source){name, sizeof(name)})

struct kernel_source module_for_map(bool with_i64, bool with_f64)
{
    if (with_i64)
        return with_f64 ? MODULE(map_i64_f64) : MODULE(map_i64);
    return with_f64 ? MODULE(map_f64) : MODULE(map_plain);
}

struct kernel_source module_for_fold(bool with_f64, bool in_teams)
{
    if (in_teams)
        return with_f64 ? MODULE(team_f64) : MODULE(team_plain);
    return with_f64 ? MODULE(fold_f64) : MODULE(fold_plain);
}

struct kernel_source module_for_move(void)
{
    return MODULE(move);
}

struct kernel_source module_for_top(void)
{
    return MODULE(top);
}

uint32_t modules_checksum(void)
{
    return SHADERS_CHECKSUM;
}

struct kernel_source module_for_product(tnsr_dtype compute_type, bool is_tiled)
{
    switch (compute_type) {
    case TNSR_F32: return is_tiled ? MODULE(tiled_f32) : MODULE(direct_f32);
    case TNSR_F64: return is_tiled ? MODULE(tiled_f64) : MODULE(direct_f64);
    case TNSR_I32: return is_tiled ? MODULE(tiled_i32) : MODULE(direct_i32);
    default: return is_tiled ? MODULE(tiled_i64) : MODULE(direct_i64);
    }
}

struct kernel_source module_for_cooperative(int fragment_kind)
{
#ifdef TNSR_COOPERATIVE_BF16
    if (fragment_kind == FRAGMENT_BF16)
        return MODULE(cooperative_bf16);
#endif
#ifdef TNSR_COOPERATIVE
    if (fragment_kind == FRAGMENT_F16)
        return MODULE(cooperative_f16);
    if (fragment_kind == FRAGMENT_I8)
        return MODULE(cooperative_i8);
    return MODULE(cooperative_u8);
#else
    (void)fragment_kind;
    return (struct kernel_source){0};
#endif
}
