/* Opens libvulkan, and looks up its functions. */
#include "vulkan/loader.h"

#include <pthread.h>

#include "base/sizes.h"
#include "vulkan/vulkan.h"

struct vulkan_functions vk;
static bool loaded, keeps_drivers;
static atomic_int open_instances;

void vulkan_keep_drivers_loaded(void)
{
    keeps_drivers = true;
}

bool vulkan_is_in_use(void)
{
    return open_instances > 0;
}

static void load(void)
{
    static const char *const names[] = {VULKAN_FUNCTIONS(DYNLIB_NAME) NULL};
    loaded = dynlib_load("libvulkan.so.1", names, &vk);
}

tnsr_status vulkan_result(VkResult result, const char *doing, tnsr_error *error)
{
    switch (result) {
    case VK_SUCCESS:
    case VK_INCOMPLETE: return TNSR_OK;
    case VK_ERROR_OUT_OF_HOST_MEMORY:
        return fail_device(error, "vulkan: %s: out of host memory", doing);
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
        return fail_device(error, "vulkan: %s: out of device memory", doing);
    case VK_ERROR_DEVICE_LOST: return fail_device(error, "vulkan: %s: the device was lost", doing);
    case VK_ERROR_INCOMPATIBLE_DRIVER: return fail_device(error, "vulkan: no driver is installed");
    default:
        return fail_device(error, "vulkan: %s: it failed with VkResult %d", doing, (int)result);
    }
}

bool has_extension(const VkExtensionProperties *extensions, uint32_t count, const char *name)
{
    for (uint32_t i = 0; i < count; i++)
        if (strcmp(extensions[i].extensionName, name) == 0)
            return true;
    return false;
}

static void destroy_instance(void *object)
{
    const struct instance *instance = object;
    if (instance->handle && !instance->is_abandoned && !(keeps_drivers && instance->has_served))
        vk.vkDestroyInstance(instance->handle, NULL);
    open_instances--;
}

tnsr_status instance_open(struct instance *instance, struct arena *arena, tnsr_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (!loaded)
        return fail_device(
            error, "vulkan: the loader (libvulkan.so.1, version 1.1 or later) is not installed");
    *instance = (struct instance){0};
    open_instances++;
    TRY(arena_defer(arena, destroy_instance, instance, error));
    VkExtensionProperties extensions[64];
    uint32_t count = COUNT_OF(extensions);
    TRY(vulkan_result(vk.vkEnumerateInstanceExtensionProperties(NULL, &count, extensions),
                      "listing extensions", error));
    /* MoltenVK is listed only for those who ask for it. The first 1.3 headers lack these names. */
    enum { ENUMERATE_PORTABILITY = 1 };
    const char *portability = "VK_KHR_portability_enumeration";
    const bool portable = has_extension(extensions, count, portability);
    const VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                           .pApplicationName = "tnsr",
                                           .apiVersion = VK_API_VERSION_1_3};
    const VkInstanceCreateInfo info = {
        VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .flags = portable ? ENUMERATE_PORTABILITY : 0,
        .pApplicationInfo = &application, .enabledExtensionCount = portable,
        .ppEnabledExtensionNames = &portability};
    VkInstance handle;
    TRY(vulkan_result(vk.vkCreateInstance(&info, NULL, &handle), "starting the driver", error));
    instance->handle = handle;
    instance->count = MAX_PHYSICAL_DEVICES;
    if (vk.vkEnumeratePhysicalDevices(instance->handle, &instance->count, instance->devices) < 0 ||
        instance->count == 0)
        return fail_device(error, "vulkan: no driver has a device");
    return TNSR_OK;
}
