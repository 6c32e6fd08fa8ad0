/* Contexts, and the device copies of tensors. Both are counted, so that a sequence can keep what
 * it has recorded, and things can be freed in any order. */
#ifndef TNSR_VULKAN_CONTEXT_H
#define TNSR_VULKAN_CONTEXT_H

#include "tensor/handle.h"
#include "vulkan/gpu.h"

struct tnsr_context {
    int references;
    bool freed; /* by its owner; sequences may still hold it */
    struct arena arena;
    struct gpu *gpu;
    char id[24];
    struct residence *residences;
};

struct residence {
    struct device_copy base;
    int references;
    struct arena arena;
    tnsr_context *context;
    struct buffer *buffer;
    tnsr_tensor *tensor; /* NULL once the tensor has let it go */
    struct residence *next;
};

void context_release(tnsr_context *context);
/* The tensor's copy on this context; with `creates`, a new one where it has none. */
tnsr_status residence_of(tnsr_context *context, tnsr_tensor *tensor, bool creates,
                         struct residence **out, tnsr_error *error);
void residence_release(void *residence);

#endif
