#include "vulkan/spirv.h"

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct capabilities can = {
        .properties = {VK_API_VERSION_1_3,
                       .limits = {.maxPushConstantsSize = 128,
                                  .maxComputeWorkGroupInvocations = 1024,
                                  .maxComputeWorkGroupSize = {1024, 1024, 64}}}};
    const tnsr_shader shader = {data, size, .push = "1234", 4, &(tnsr_constant){0, 4, 32}, 1};
    struct arena arena = {0};
    struct reflection reflection;
    if (spirv_reflect(&reflection, &arena, &shader, 3, &can, NULL) == TNSR_OK &&
        reflection.local_size[0] == 0)
        abort();
    arena_free(&arena);
    return 0;
}
