/* Which of a device's queues to take. */
#include "base/sizes.h"
#include "vulkan/gpu.h"

/* A family without graphics neither waits for the desktop nor makes it wait. Among equals, more
 * queues let more workers' kernels overlap. */
static int64_t merit_for_kernels(const VkQueueFamilyProperties *family)
{
    if (!(family->queueFlags & VK_QUEUE_COMPUTE_BIT) || family->queueCount == 0)
        return 0;
    return min64(family->queueCount, MAX_QUEUES) +
           (family->queueFlags & VK_QUEUE_GRAPHICS_BIT ? 0 : MAX_QUEUES);
}

/* Such a family stands for the copy engines, which work while kernels run. */
static bool only_transfers(const VkQueueFamilyProperties *family)
{
    const VkQueueFlags beside = VK_QUEUE_SPARSE_BINDING_BIT | VK_QUEUE_PROTECTED_BIT;
    return (family->queueFlags & ~beside) == VK_QUEUE_TRANSFER_BIT;
}

void queues_read(struct capabilities *can, VkPhysicalDevice device)
{
    VkQueueFamilyProperties families[32];
    uint32_t count = COUNT_OF(families);
    int64_t best = 0;
    vk.vkGetPhysicalDeviceQueueFamilyProperties(device, &count, families);
    for (uint32_t i = 0; i < count; i++) {
        const struct family family = {i, (uint32_t)min64(families[i].queueCount, MAX_QUEUES)};
        if (only_transfers(&families[i]) && can->transfer_family.count == 0)
            can->transfer_family = (struct family){i, (uint32_t)min64(family.count, 2)};
        if (merit_for_kernels(&families[i]) <= best)
            continue;
        best = merit_for_kernels(&families[i]);
        can->compute_family = family;
        can->has_timestamps = families[i].timestampValidBits > 0;
    }
}

/* Kernels take the queues in turn. Each direction of the link has its own, if there are two. */
VkQueue queues_take(struct gpu *gpu, enum queue_kind kind)
{
    const struct family family =
        kind == QUEUE_KERNELS ? gpu->can.compute_family : gpu->can.transfer_family;
    const uint32_t turn =
        kind == QUEUE_KERNELS ? atomic_fetch_add(&gpu->next_queue, 1) : kind == QUEUE_DOWNLOADS;
    VkQueue queue;
    vk.vkGetDeviceQueue(gpu->device, family.index, turn % family.count, &queue);
    return queue;
}
