/* A Vulkan GPU as a device. The loader is opened on first use. */
#ifndef TNSR_VULKAN_VULKAN_H
#define TNSR_VULKAN_VULKAN_H

#include "device/device.h"

/* In place of an index: the best device; or the best discrete card that is ours to take. */
enum { VULKAN_BEST = -1, VULKAN_UNASKED = -2 };

tnsr_status vulkan_open(struct device **device, struct arena *arena, int index, tnsr_error *error);
/* A typical card, which can be planned for and checked without a driver. */
tnsr_status vulkan_imagine_card(struct device **device, struct arena *arena, tnsr_error *error);
/* They tell a person that what was found is only a software device, if so. */
void vulkan_note_software(const struct device *device, const struct notifier *person);
void vulkan_note_software_context(const tnsr_context *context, const struct notifier *person);
/* Later plans keep only their tiles on it, and small ones. False if that was so already. */
bool vulkan_give_up_residence(struct device *device);
/* Fails with the reason where the pass needs what the device lacks. */
tnsr_status vulkan_check(const struct device *device, const struct pass *pass, tnsr_error *error);
/* Under -v, says how long the device has worked so far. */
void vulkan_notify_times(const struct device *device, const struct notifier *notifier);
/* `advice` is NULL unless a card seems to lack its driver. */
tnsr_status vulkan_report(device_reporter *report, void *user, const char **advice,
                          tnsr_error *error);
bool vulkan_built_with_cooperative_matrices(void);

#endif
