/* Which device to open. Schedulers hand out cards through CUDA_VISIBLE_DEVICES, which Vulkan does
 * not heed, so a card that it hides may be another job's. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/sizes.h"
#include "base/text.h"
#include "vulkan/gpu.h"
#include "vulkan/vulkan.h"

struct census {
    const struct capabilities *devices;
    uint32_t count;
};

static bool is_nvidia(const struct capabilities *can)
{
    return can->properties.vendorID == VENDOR_NVIDIA;
}

/* The range of numbers that CUDA may give the card. It counts along the bus, but puts faster models
 * first unless told otherwise, and which is faster cannot be seen from here. */
static uint64_t possible_numbers(const struct census *census, const struct capabilities *card)
{
    const char *order = getenv("CUDA_DEVICE_ORDER");
    int before = 0, count = 0;
    bool is_mixed = false;
    for (const struct capabilities *other = census->devices;
         other < census->devices + census->count; other++) {
        if (!is_nvidia(other))
            continue;
        count++;
        before += other->bus_address < card->bus_address ||
                  (other->bus_address == card->bus_address && other < card);
        is_mixed |= other->properties.deviceID != card->properties.deviceID;
    }
    return is_mixed && !(order && strcmp(order, "PCI_BUS_ID") == 0) ? UINT64_MAX >> (64 - count)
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

/* As in CUDA, the list ends at the first item that names no card. */
static bool is_hidden(const struct census *census, const struct capabilities *card)
{
    const char *at = getenv("CUDA_VISIBLE_DEVICES");
    uint64_t listed = 0;
    long cards = 0;
    if (!at || !is_nvidia(card))
        return false;
    for (uint32_t i = 0; i < census->count; i++)
        cards += is_nvidia(&census->devices[i]);
    for (size_t length; (length = strcspn(at += strspn(at, " "), ", ")) > 0;
         at += length + (at[length] == ',')) {
        char *end;
        const long number = strtol(at, &end, 10);
        if (begins_uuid(at, length, card->uuid))
            return false;
        if (end == at + length && number >= 0 && number < cards)
            listed |= UINT64_C(1) << number;
        else if (!text_starts_with(at, "GPU-"))
            break;
    }
    return (possible_numbers(census, card) & ~listed) != 0;
}

enum merit { TOO_OLD, SOFTWARE, OTHER, VIRTUAL, INTEGRATED, HIDDEN, DISCRETE };

static enum merit merit_of(const struct census *census, const struct capabilities *can)
{
    if (can->properties.apiVersion < VK_API_VERSION_1_1)
        return TOO_OLD;
    switch (can->properties.deviceType) {
    case VK_PHYSICAL_DEVICE_TYPE_CPU: return SOFTWARE;
    case VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU: return VIRTUAL;
    case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU: return INTEGRATED;
    case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU: return is_hidden(census, can) ? HIDDEN : DISCRETE;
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

tnsr_status gpu_choose(struct instance *instance, struct arena *arena, int index, uint32_t *chosen,
                       tnsr_error *error)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (index == VULKAN_UNASKED && visible && !*visible)
        return fail_device(error, "CUDA_VISIBLE_DEVICES is empty");
    if (index == VULKAN_UNASKED && !may_have_card())
        return fail_device(error, "the machine has no card, and a software device is no quicker");
    TRY(instance_open(instance, arena, error));
    if (index >= (int)instance->count)
        return with_hint(fail_device(error,
                                     "vulkan:%d: there is no such device; the last is vulkan:%u",
                                     index, instance->count - 1),
                         error, "tnsr devices lists them");
    struct capabilities *devices = ARENA_NEW(arena, struct capabilities, instance->count);
    enum merit best = TOO_OLD;
    TRY_ALLOC(devices, error);
    for (uint32_t i = 0; i < instance->count; i++)
        TRY(capabilities_read(&devices[i], instance, i, error));
    for (uint32_t i = 0; i < instance->count; i++) {
        const enum merit own = merit_of(&(struct census){devices, instance->count}, &devices[i]);
        if ((index < 0 || (int)i == index) && own > best) {
            best = own;
            *chosen = i;
        }
    }
    if (best == TOO_OLD)
        return fail_device(error, "vulkan: the device is older than Vulkan 1.1");
    if (index != VULKAN_UNASKED || best == DISCRETE)
        return TNSR_OK;
    return fail_device(error, "%s",
                       best == HIDDEN     ? "CUDA_VISIBLE_DEVICES hides the card"
                       : best == SOFTWARE ? "the only Vulkan device is a software one"
                                          : "no Vulkan device is a discrete card");
}
