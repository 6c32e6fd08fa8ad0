/* The shaders, as compiled at build time. */
#ifndef TNSR_VULKAN_MODULES_H
#define TNSR_VULKAN_MODULES_H

#include "vulkan/gpu.h"

/* A module that uses 64-bit types needs their features, so there is one for each mixture. */
struct kernel_source module_for_map(bool with_i64, bool with_f64);
struct kernel_source module_for_fold(bool with_f64, bool in_teams);
struct kernel_source module_for_move(void);
struct kernel_source module_for_top(void);
struct kernel_source module_for_product(tnsr_dtype compute_type, bool is_tiled);
/* Only where the device has a fragment of that kind. */
struct kernel_source module_for_cooperative(int fragment_kind);

/* Of all their code. */
uint32_t modules_checksum(void);

#endif
