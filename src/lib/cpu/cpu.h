/* The CPU as a device. */
#ifndef TNSR_CPU_CPU_H
#define TNSR_CPU_CPU_H

#include "device/device.h"

tnsr_status cpu_open(struct device **device, struct arena *arena, tnsr_error *error);
tnsr_status cpu_report(device_reporter *report, void *user, tnsr_error *error);

#endif
