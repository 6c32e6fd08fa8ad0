/* Recording and submitting commands. A fence may signal on a device that was lost, so the last
 * command of each submission copies its serial number, and the host looks for the copy. */
#include <inttypes.h>

#include "base/sizes.h"
#include "vulkan/gpu.h"

static void destroy_commands(void *object)
{
    struct commands *commands = object;
    commands_wait(commands, NULL);
    if (commands->gpu->instance.is_abandoned)
        return;
    vk.vkDestroyQueryPool(commands->gpu->device, commands->stamps, NULL);
    vk.vkDestroyFence(commands->gpu->device, commands->fence, NULL);
    vk.vkDestroyCommandPool(commands->gpu->device, commands->pool, NULL);
}

tnsr_status commands_create(struct commands **out, struct gpu *gpu, enum queue_kind kind,
                            struct arena *arena, tnsr_error *error)
{
    struct commands *c = *out = ARENA_NEW(arena, struct commands, 1);
    TRY_ALLOC(c, error);
    *c = (struct commands){gpu, queues_take(gpu, kind), kind != QUEUE_KERNELS};
    TRY(buffer_create(&c->receipt, gpu, arena, 2 * sizeof(uint32_t), true, error));
    zero_bytes(c->receipt->mapped, c->receipt->bytes);
    TRY(arena_defer(arena, destroy_commands, c, error));
    const VkCommandPoolCreateInfo pool = {
        VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, NULL,
        VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
        (c->only_copies ? gpu->can.transfer_family : gpu->can.compute_family).index};
    TRY(vulkan_result(vk.vkCreateCommandPool(gpu->device, &pool, NULL, &c->pool),
                      "making a command pool", error));
    const VkCommandBufferAllocateInfo buffer = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                                NULL, c->pool, VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
    TRY(vulkan_result(vk.vkAllocateCommandBuffers(gpu->device, &buffer, &c->buffer),
                      "making a command buffer", error));
    const VkQueryPoolCreateInfo stamps = {VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                          .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                          .queryCount = MAX_STAMPS};
    if (gpu->can.has_timestamps && !c->only_copies)
        TRY(vulkan_result(vk.vkCreateQueryPool(gpu->device, &stamps, NULL, &c->stamps),
                          "making timestamps", error));
    return vulkan_result(vk.vkCreateFence(gpu->device,
                                          &(VkFenceCreateInfo){VK_STRUCTURE_TYPE_FENCE_CREATE_INFO},
                                          NULL, &c->fence),
                         "making a fence", error);
}

void commands_stamp(struct commands *commands)
{
    if (commands->stamps && commands->stamp_count < MAX_STAMPS)
        vk.vkCmdWriteTimestamp(commands->buffer, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
                               commands->stamps, commands->stamp_count++);
}

tnsr_status commands_begin(struct commands *commands, tnsr_error *error)
{
    TRY(vulkan_result(vk.vkBeginCommandBuffer(
                          commands->buffer,
                          &(VkCommandBufferBeginInfo){VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO}),
                      "recording", error));
    if (commands->stamps)
        vk.vkCmdResetQueryPool(commands->buffer, commands->stamps, 0, MAX_STAMPS);
    commands->stamp_count = 0;
    commands_stamp(commands);
    return TNSR_OK;
}

static void barrier(const struct commands *commands, VkPipelineStageFlags stage,
                    VkAccessFlags access)
{
    VkMemoryBarrier memory = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, VK_ACCESS_TRANSFER_WRITE_BIT,
                              access};
    VkPipelineStageFlags earlier = VK_PIPELINE_STAGE_TRANSFER_BIT;
    if (!commands->only_copies) {
        memory.srcAccessMask |= VK_ACCESS_SHADER_WRITE_BIT;
        earlier |= VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
    }
    vk.vkCmdPipelineBarrier(commands->buffer, earlier, stage, 0, 1, &memory, 0, NULL, 0, NULL);
}

void commands_copy(struct commands *commands, const struct buffer *to, int64_t to_offset,
                   const struct buffer *from, int64_t from_offset, int64_t bytes)
{
    barrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT,
            VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT);
    vk.vkCmdCopyBuffer(
        commands->buffer, from->handle, to->handle, 1,
        &(VkBufferCopy){(VkDeviceSize)from_offset, (VkDeviceSize)to_offset, (VkDeviceSize)bytes});
}

void commands_update(struct commands *commands, const struct buffer *to, int64_t offset,
                     const void *data, int64_t bytes)
{
    enum { LARGEST_UPDATE = 65536 };
    barrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_ACCESS_TRANSFER_WRITE_BIT);
    for (int64_t done = 0; done < bytes; done += LARGEST_UPDATE)
        vk.vkCmdUpdateBuffer(commands->buffer, to->handle, (VkDeviceSize)(offset + done),
                             (VkDeviceSize)min64(LARGEST_UPDATE, bytes - done),
                             (const char *)data + done);
}

void commands_dispatch(struct commands *commands, const struct signature *signature,
                       VkPipeline pipeline, VkDescriptorSet set, const void *push,
                       size_t push_bytes, const uint32_t groups[3])
{
    barrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
            VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT);
    vk.vkCmdBindPipeline(commands->buffer, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    vk.vkCmdBindDescriptorSets(commands->buffer, VK_PIPELINE_BIND_POINT_COMPUTE, signature->layout,
                               0, 1, &set, 0, NULL);
    if (push_bytes)
        vk.vkCmdPushConstants(commands->buffer, signature->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                              (uint32_t)push_bytes, push);
    vk.vkCmdDispatch(commands->buffer, groups[0], groups[1], groups[2]);
}

tnsr_status commands_end(struct commands *commands, tnsr_error *error)
{
    commands_copy(commands, commands->receipt, sizeof(uint32_t), commands->receipt, 0,
                  sizeof(uint32_t));
    barrier(commands, VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
    return vulkan_result(vk.vkEndCommandBuffer(commands->buffer), "recording", error);
}

tnsr_status commands_submit(struct commands *commands, tnsr_error *error)
{
    const VkSubmitInfo info = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1,
                               .pCommandBuffers = &commands->buffer};
    if (commands->gpu->instance.is_abandoned)
        return fail_device(error, "%s: earlier work on it has hung", commands->gpu->card.name);
    ++*(uint32_t *)commands->receipt->mapped;
    TRY(vulkan_result(vk.vkResetFences(commands->gpu->device, 1, &commands->fence),
                      "submitting work", error));
    pthread_mutex_lock(&commands->gpu->submit_lock);
    const VkResult result = vk.vkQueueSubmit(commands->queue, 1, &info, commands->fence);
    pthread_mutex_unlock(&commands->gpu->submit_lock);
    commands->in_flight = result == VK_SUCCESS;
    return vulkan_result(result, "submitting work", error);
}

tnsr_status commands_wait(struct commands *commands, tnsr_error *error)
{
    struct gpu *gpu = commands->gpu;
    const uint32_t *serials = (const uint32_t *)commands->receipt->mapped;
    if (!commands->in_flight)
        return TNSR_OK;
    commands->in_flight = false;
    const VkResult result = vk.vkWaitForFences(gpu->device, 1, &commands->fence, VK_TRUE,
                                               (uint64_t)gpu->wait_seconds * 1000000000);
    if (result == VK_TIMEOUT) {
        gpu->instance.is_abandoned = true;
        return with_hint(fail_device(error, "%s: it did not finish its work in %" PRId64 " s",
                                     gpu->card.name, gpu->wait_seconds),
                         error, "if it is only slow, set TNSR_VULKAN=wait=SECONDS");
    }
    TRY(vulkan_result(result, "waiting for work", error));
    return serials[1] == serials[0]
               ? TNSR_OK
               : fail_device(error, "%s: work that it reported as done was lost", gpu->card.name);
}

double commands_seconds(const struct commands *commands, int span)
{
    uint64_t ticks[2];
    if (span < 0 || span + 1 >= (int)commands->stamp_count || commands->in_flight ||
        vk.vkGetQueryPoolResults(commands->gpu->device, commands->stamps, (uint32_t)span, 2,
                                 sizeof ticks, ticks, sizeof *ticks,
                                 VK_QUERY_RESULT_64_BIT) != VK_SUCCESS)
        return -1;
    return ticks[1] < ticks[0] ? 0
                               : (double)(ticks[1] - ticks[0]) *
                                     commands->gpu->can.properties.limits.timestampPeriod * 1e-9;
}
