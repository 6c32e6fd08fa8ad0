/* The stand-in's queues and submissions. A discrete card has three families, as real ones do; all
 * their queues are the software device's one. */
#include <stdatomic.h>

#include "stand_in.h"

enum { GRAPHICS, COMPUTE, TRANSFER, FAMILIES };

static bool has_families(void)
{
    return has_fault("discrete");
}

void vkGetPhysicalDeviceQueueFamilyProperties(VkPhysicalDevice device, uint32_t *count,
                                              VkQueueFamilyProperties *families)
{
    REAL(vkGetPhysicalDeviceQueueFamilyProperties)(device, count, families);
    if (!has_families())
        return;
    *count = FAMILIES;
    families[COMPUTE] = families[TRANSFER] = families[GRAPHICS];
    families[GRAPHICS].queueCount = 16;
    families[COMPUTE].queueCount = families[TRANSFER].queueCount = 2;
    families[COMPUTE].queueFlags = VK_QUEUE_COMPUTE_BIT | VK_QUEUE_TRANSFER_BIT;
    families[TRANSFER].queueFlags = VK_QUEUE_TRANSFER_BIT | VK_QUEUE_SPARSE_BINDING_BIT;
}

static uint32_t queues_taken[FAMILIES];

/* The extension for bf16 and its features come last and first. */
VkResult vkCreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                        const VkAllocationCallbacks *allocator, VkDevice *device)
{
    VkDeviceCreateInfo changed = *info;
    VkDeviceQueueCreateInfo only = *info->pQueueCreateInfos;
    if (has_families()) {
        for (uint32_t i = 0; i < info->queueCreateInfoCount; i++)
            queues_taken[info->pQueueCreateInfos[i].queueFamilyIndex] =
                info->pQueueCreateInfos[i].queueCount;
        only.queueFamilyIndex = 0;
        only.queueCount = changed.queueCreateInfoCount = 1;
        changed.pQueueCreateInfos = &only;
    }
    if (has_fault("bf16")) {
        changed.enabledExtensionCount--;
        changed.pNext = ((const VkBaseInStructure *)info->pNext)->pNext;
    }
    return REAL(vkCreateDevice)(physical, &changed, allocator, device);
}

void vkGetDeviceQueue(VkDevice device, uint32_t family, uint32_t index, VkQueue *queue)
{
    static const char *const names[] = {"graphics-queue", "compute-queue", "transfer-queue"};
    if (has_families()) {
        if (index >= queues_taken[family])
            abort();
        record(names[family], 1);
        family = index = 0;
    }
    REAL(vkGetDeviceQueue)(device, family, index, queue);
}

VkResult vkCreateBuffer(VkDevice device, const VkBufferCreateInfo *info,
                        const VkAllocationCallbacks *allocator, VkBuffer *buffer)
{
    VkBufferCreateInfo changed = *info;
    if (has_families()) {
        if (queues_taken[TRANSFER] && info->sharingMode != VK_SHARING_MODE_CONCURRENT)
            abort();
        changed.sharingMode = VK_SHARING_MODE_EXCLUSIVE;
    }
    return REAL(vkCreateBuffer)(device, &changed, allocator, buffer);
}

/* tnsr makes each pool and its one command buffer together, before any thread records. */
static bool last_pool_only_copies;
static struct made {
    VkCommandBuffer commands;
    bool only_copies;
} made[64];
static unsigned made_count;

VkResult vkCreateCommandPool(VkDevice device, const VkCommandPoolCreateInfo *info,
                             const VkAllocationCallbacks *allocator, VkCommandPool *pool)
{
    VkCommandPoolCreateInfo changed = *info;
    last_pool_only_copies = has_families() && info->queueFamilyIndex == TRANSFER;
    changed.queueFamilyIndex *= !has_families();
    return REAL(vkCreateCommandPool)(device, &changed, allocator, pool);
}

VkResult vkAllocateCommandBuffers(VkDevice device, const VkCommandBufferAllocateInfo *info,
                                  VkCommandBuffer *commands)
{
    const VkResult result = REAL(vkAllocateCommandBuffers)(device, info, commands);
    for (struct made *earlier = made; earlier < made + 64; earlier++)
        earlier->only_copies &= earlier->commands != *commands;
    made[made_count++ % 64] = (struct made){*commands, last_pool_only_copies};
    return result;
}

void require_kernel_queue(VkCommandBuffer commands)
{
    for (const struct made *own = made; own < made + 64; own++)
        if (own->commands == commands && own->only_copies)
            abort();
}

void vkCmdResetQueryPool(VkCommandBuffer commands, VkQueryPool pool, uint32_t first, uint32_t count)
{
    require_kernel_queue(commands);
    REAL(vkCmdResetQueryPool)(commands, pool, first, count);
}

void vkCmdPipelineBarrier(VkCommandBuffer commands, VkPipelineStageFlags from,
                          VkPipelineStageFlags to, VkDependencyFlags flags, uint32_t count,
                          const VkMemoryBarrier *barriers, uint32_t buffer_count,
                          const VkBufferMemoryBarrier *buffers, uint32_t image_count,
                          const VkImageMemoryBarrier *images)
{
    if ((from | to) & VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT)
        require_kernel_queue(commands);
    REAL(vkCmdPipelineBarrier)(commands, from, to, flags, count, barriers, buffer_count, buffers,
                               image_count, images);
}

VkResult vkQueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *submits, VkFence fence)
{
    static atomic_uint submitted;
    record("submit", 1);
    if (submitted++ < fault_number("FAULT_AFTER", 1))
        return REAL(vkQueueSubmit)(queue, count, submits, fence);
    if (has_fault("lost"))
        return VK_ERROR_DEVICE_LOST;
    if (has_fault("stalled"))
        return VK_SUCCESS;
    return REAL(vkQueueSubmit)(queue, has_fault("dropping") ? 0 : count, submits, fence);
}
