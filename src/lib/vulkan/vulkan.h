/* A Vulkan GPU as a device. The loader is opened on first use. */
#ifndef TNSR_VULKAN_VULKAN_H
#define TNSR_VULKAN_VULKAN_H

#include "device/device.h"
#include "vulkan/card.h"

/* Sees a device before it is opened, and may refuse it or take features from it. */
struct card_check {
    tnsr_status (*run)(void *user, struct card *card, tnsr_error *error);
    void *user;
};

tnsr_status vulkan_open(struct device **device, struct arena *arena, int index,
                        struct card_check card_check, tnsr_error *error);
/* A card that can be planned for and checked without a driver. NULL stands for a typical one. */
tnsr_status vulkan_imagine_card(struct device **device, struct arena *arena,
                                const struct card *card, tnsr_error *error);
/* The same device with a verdict's rates, for estimates. Plans are made at fixed rates, so that
 * how sums are rounded does not depend on a measurement. */
struct device vulkan_at_rates(const struct device *device, const double rates[RATE_COUNT]);
/* For the self-test: later work uses only these features, and those that are `forced` even where
 * they would not pay. */
void vulkan_use_features(struct device *device, feature_set features, feature_set forced);
/* The time that it has spent so far on such work; 0 where it has no timestamps. */
double vulkan_seconds(const struct device *device, enum rate kind);

/* They tell a person that what was found is only a software device, if so. */
void vulkan_note_software(const struct device *device, const struct notifier *person);
void vulkan_note_software_context(const tnsr_context *context, const struct notifier *person);
/* Later plans keep only their tiles on it, and small ones. False if that was so already. */
bool vulkan_give_up_residence(struct device *device);
/* Fails with the reason where the pass needs what the device lacks. */
tnsr_status vulkan_check(const struct device *device, const struct pass *pass, tnsr_error *error);
/* Under -v, says how long the device has worked so far. */
void vulkan_notify_times(const struct device *device, const struct notifier *notifier);
/* NULL unless a card seems to lack its driver. */
const char *vulkan_advise(bool has_nvidia);
tnsr_status vulkan_report(device_reporter *report, void *user, const char **advice,
                          tnsr_error *error);
bool vulkan_built_with_cooperative_matrices(void);

/* For a program that leaves by _exit: some drivers crash as they are unloaded. */
void vulkan_keep_drivers_loaded(void);
/* A signal handler may ask. */
bool vulkan_is_in_use(void);

#endif
