#include "fuzz.h"
#include "vulkan/features.h"

/* The input is the value of TNSR_VULKAN. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = calloc(size + 1, 1);
    struct tuning tuning;
    tnsr_error error;
    memcpy(text, data, size);
    if (tuning_parse(&tuning, text, &error) == TNSR_OK &&
        (tuning.off & REQUIRED_FEATURES || tuning.workers > MAX_WORKERS ||
         tuning.queues > MAX_QUEUES || tuning.tile_mib < 0))
        abort();
    free(text);
    return 0;
}
