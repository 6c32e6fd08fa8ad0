/* Which device to open. Schedulers hand out cards through a variable for each maker, which Vulkan
 * does not heed, so a card that one hides may be another job's. */
#include <libdeflate.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/sizes.h"
#include "base/text.h"
#include "vulkan/modules.h"
#include "vulkan/vulkan.h"

struct histogram {
    const struct capabilities *devices;
    uint32_t count;
};

static const struct maker {
    uint32_t vendor;
    const char *variable;
    const char *order, *by_bus; /* the setting under which it counts along the bus */
    bool empty_shows_all;
} makers[] = {
    {VENDOR_NVIDIA, "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "PCI_BUS_ID"},
    {VENDOR_AMD, "ROCR_VISIBLE_DEVICES"},
    {VENDOR_INTEL, "ZE_AFFINITY_MASK", "ZE_ENABLE_PCI_ID_DEVICE_ORDER", "1", true},
};

/* A card with two drivers is listed twice, and counts once. */
static bool counts(const struct histogram *histogram, const struct capabilities *card,
                   const struct maker *maker)
{
    for (const struct capabilities *other = histogram->devices; other < card; other++)
        if (card->bus_address && other->bus_address == card->bus_address)
            return false;
    return card->properties.vendorID == maker->vendor;
}

/* The numbers that its maker's tools may give the card, of `*count`. They count along the bus, but
 * may put some models first, and which cannot be seen from here. */
static uint64_t possible_numbers(const struct histogram *histogram, const struct capabilities *card,
                                 const struct maker *maker, int *count)
{
    const char *order = maker->order ? getenv(maker->order) : NULL;
    int before = 0;
    bool is_mixed = false;
    *count = 0;
    for (const struct capabilities *other = histogram->devices;
         other < histogram->devices + histogram->count; other++) {
        if (!counts(histogram, other, maker))
            continue;
        ++*count;
        before += card->bus_address ? other->bus_address < card->bus_address : other < card;
        is_mixed |= other->properties.deviceID != card->properties.deviceID;
    }
    return is_mixed && !(order && strcmp(order, maker->by_bus) == 0) ? UINT64_MAX >> (64 - *count)
                                                                     : UINT64_C(1) << before;
}

static bool begins_uuid(const char *text, size_t length, const uint8_t *uuid)
{
    char whole[48] = "GPU";
    for (int i = 0; i < (int)VK_UUID_SIZE; i++)
        text_append(whole, sizeof whole, "%s%02x",
                    i == 0 || i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "", uuid[i]);
    return length > strlen("GPU-") && strncasecmp(text, whole, length) == 0;
}

/* As in CUDA, the list ends at the first item that names no card. Intel's "1.0", a part of card 1,
 * does not give all of that card, and is passed over like a UUID of another. */
static bool is_listed(const struct histogram *histogram, const struct capabilities *card,
                      const struct maker *maker, const char *at)
{
    int cards;
    const uint64_t possible = possible_numbers(histogram, card, maker, &cards);
    uint64_t listed = 0;
    for (size_t length; (length = strcspn(at += strspn(at, " "), ", ")) > 0;
         at += length + (at[length] == ',')) {
        char *end;
        const long number = strtol(at, &end, 10);
        if (begins_uuid(at, length, card->uuid))
            return true;
        if (end == at + length && number >= 0 && number < cards)
            listed |= UINT64_C(1) << number;
        else if (!text_starts_with(at, "GPU-") && *end != '.')
            break;
    }
    return (possible & ~listed) == 0;
}

/* NULL where none hides the card. */
static const char *hiding_variable(const struct histogram *histogram,
                                   const struct capabilities *card)
{
    for (const struct maker *maker = makers; maker < makers + COUNT_OF(makers); maker++) {
        const char *list = getenv(maker->variable);
        if (maker->vendor == card->properties.vendorID && list &&
            (*list || !maker->empty_shows_all) && !is_listed(histogram, card, maker, list))
            return maker->variable;
    }
    return NULL;
}

enum merit { TOO_OLD, SOFTWARE, OTHER, VIRTUAL, INTEGRATED, HIDDEN, DISCRETE };

static enum merit merit_of(const struct histogram *histogram, const struct capabilities *can)
{
    if (can->properties.apiVersion < VK_API_VERSION_1_1)
        return TOO_OLD;
    switch (can->properties.deviceType) {
    case VK_PHYSICAL_DEVICE_TYPE_CPU: return SOFTWARE;
    case VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU: return VIRTUAL;
    case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU: return INTEGRATED;
    case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU:
        return hiding_variable(histogram, can) ? HIDDEN : DISCRETE;
    default: return OTHER;
    }
}

/* Software drivers take some 50 MiB just to be listed. Every card has a device file, unless the
 * user has brought another driver or loader, which may reach one elsewhere. */
static bool may_have_card(void)
{
    static const char *const files[] = {"/dev/dri", "/dev/nvidiactl", "/dev/dxg"};
    static const char *const variables[] = {"VK_ICD_FILENAMES", "VK_DRIVER_FILES",
                                            "VK_ADD_DRIVER_FILES", "LD_LIBRARY_PATH", "LD_PRELOAD"};
    bool may = false;
    for (int i = 0; i < COUNT_OF(files); i++)
        may |= access(files[i], F_OK) == 0;
    for (int i = 0; i < COUNT_OF(variables); i++)
        may |= getenv(variables[i]) != NULL;
    return may;
}

static tnsr_status choose(const struct histogram *histogram, int index, uint32_t *chosen,
                          tnsr_error *error)
{
    enum merit best = TOO_OLD;
    for (uint32_t i = 0; i < histogram->count; i++) {
        const enum merit own = merit_of(histogram, &histogram->devices[i]);
        if ((index < 0 || (int)i == index) && own > best) {
            best = own;
            *chosen = i;
        }
    }
    if (best == TOO_OLD)
        return fail_device(error, "vulkan: the device is older than Vulkan 1.1");
    if (index != VULKAN_UNASKED || best == DISCRETE)
        return TNSR_OK;
    if (best == HIDDEN)
        return fail_device(error, "%s hides the card",
                           hiding_variable(histogram, &histogram->devices[*chosen]));
    return fail_device(error, "%s",
                       best == SOFTWARE ? "the only Vulkan device is a software one"
                                        : "no Vulkan device is a discrete card");
}

static uint32_t key_of(const struct capabilities *can)
{
    const VkPhysicalDeviceProperties *own = &can->properties;
    const uint32_t numbers[] = {own->driverVersion, own->apiVersion, own->deviceType,
                                modules_checksum()};
    uint32_t key = libdeflate_crc32(1, numbers, sizeof numbers);
    key = libdeflate_crc32(key, TNSR_VERSION, sizeof TNSR_VERSION);
    key = libdeflate_crc32(key, own->pipelineCacheUUID, VK_UUID_SIZE);
    return libdeflate_crc32(key, can->uuid, VK_UUID_SIZE);
}

static void describe(struct gpu *gpu, const struct histogram *histogram, uint32_t chosen)
{
    const struct capabilities *can = &gpu->can;
    const VkPhysicalDeviceProperties *own = &can->properties;
    struct card *card = &gpu->card;
    *card =
        (struct card){(int)chosen,
                      (int)histogram->count,
                      .vendor = own->vendorID,
                      .model = own->deviceID,
                      .subgroup_size = can->subgroups.subgroupSize,
                      .key = key_of(can),
                      .is_software = own->deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU,
                      .is_discrete = own->deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU,
                      .is_hidden = hiding_variable(histogram, &histogram->devices[chosen]) != NULL,
                      .offered = capabilities_features(can),
                      .memory_bytes = can->memory_bytes,
                      .free_bytes = can->free_bytes,
                      .binding_bytes = own->limits.maxStorageBufferRange};
    card->features = card->offered & ~gpu->tuning.off;
    snprintf(card->name, sizeof card->name, "vulkan:%u (%.250s)", chosen % MAX_PHYSICAL_DEVICES,
             own->deviceName);
    snprintf(card->model_name, sizeof card->model_name, "%s", own->deviceName);
    snprintf(card->driver, sizeof card->driver, "%.250s %.250s (0x%x)",
             can->properties12.driverName, can->properties12.driverInfo, own->driverVersion);
}

bool card_parse_id(const char *text, int *index)
{
    int64_t number;
    if (!text_starts_with(text, "vulkan:") || !text_to_int(text + strlen("vulkan:"), &number) ||
        number < 0 || number > INT32_MAX)
        return false;
    *index = (int)number;
    return true;
}

tnsr_status card_may_be_taken(tnsr_error *error)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible && !*visible)
        return fail_device(error, "CUDA_VISIBLE_DEVICES is empty");
    return may_have_card()
               ? TNSR_OK
               : fail_device(error, "the machine has no card, and a software device is no quicker");
}

tnsr_status gpu_choose(struct gpu **out, struct arena *arena, int index, tnsr_error *error)
{
    struct gpu *gpu = *out = ARENA_NEW(arena, struct gpu, 1);
    uint32_t chosen = 0;
    TRY_ALLOC(gpu, error);
    struct instance *instance = &gpu->instance;
    TRY(tuning_from_environment(&gpu->tuning, error));
    TRY(instance_open(instance, arena, error));
    if (index >= (int)instance->count)
        return with_hint(fail_device(error,
                                     "vulkan:%d: there is no such device; the last is vulkan:%u",
                                     index, instance->count - 1),
                         error, "tnsr devices lists them");
    struct capabilities *devices = ARENA_NEW(arena, struct capabilities, instance->count);
    const struct histogram histogram = {devices, instance->count};
    TRY_ALLOC(devices, error);
    for (uint32_t i = 0; i < instance->count; i++)
        TRY(capabilities_read(&devices[i], instance, i, error));
    TRY(choose(&histogram, index, &chosen, error));
    TRY(capabilities_read(&gpu->can, instance, chosen, error));
    describe(gpu, &histogram, chosen);
    return TNSR_OK;
}

tnsr_status card_find(struct card *card, int index, tnsr_error *error)
{
    struct arena arena = {0};
    struct gpu *gpu;
    const tnsr_status status = gpu_choose(&gpu, &arena, index, error);
    if (status == TNSR_OK) {
        *card = gpu->card;
        gpu->instance.has_served = true;
    }
    arena_free(&arena);
    return status;
}
