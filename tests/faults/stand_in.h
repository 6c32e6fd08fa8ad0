/* What the parts of the stand-in for the Vulkan loader share. */
#ifndef TNSR_FAULTS_STAND_IN_H
#define TNSR_FAULTS_STAND_IN_H

#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan_core.h>

#define REAL(name) ((PFN_##name)dlsym(RTLD_NEXT, #name))

static inline bool has_fault(const char *name)
{
    const char *faults = getenv("FAULT");
    return faults && strstr(faults, name);
}

static inline uint32_t fault_number(const char *variable, uint32_t otherwise)
{
    const char *text = getenv(variable);
    return text ? (uint32_t)strtoul(text, NULL, 0) : otherwise;
}

static inline void record(const char *event, unsigned long long amount)
{
    const char *path = getenv("FAULT_LOG");
    FILE *log = path ? fopen(path, "a") : NULL;
    if (!log)
        return;
    fprintf(log, "%s %llu\n", event, amount);
    fclose(log);
}

/* vulkan_queues.c: ends the process if the commands are for the transfer queue. */
void require_kernel_queue(VkCommandBuffer commands);

#endif
