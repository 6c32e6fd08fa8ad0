/* A Vulkan GPU as a device. The loader is opened on first use. */
#ifndef TNSR_VULKAN_VULKAN_H
#define TNSR_VULKAN_VULKAN_H

#include "device/device.h"

/* `index` is -1 for the best device. */
tnsr_status vulkan_open(struct device **device, struct arena *arena, int index, bool hardware_only,
                        tnsr_error *error);
/* Fails with the reason where the pass needs what the device lacks. */
tnsr_status vulkan_check(const struct device *device, const struct pass *pass, tnsr_error *error);
/* Under -v, says how long the device has worked so far. */
void vulkan_notify_times(const struct device *device, const struct notifier *notifier);
tnsr_status vulkan_report(device_reporter *report, void *user, tnsr_error *error);
bool vulkan_built_with_cooperative_matrices(void);

#endif
