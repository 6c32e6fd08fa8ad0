/* The flags that commands share, checked and parsed. */
#ifndef TNSR_RUN_SETTINGS_H
#define TNSR_RUN_SETTINGS_H

#include "expr/graph.h"
#include "store/format.h"
#include "tool.h"

enum cf_mode { CF_DECODE, CF_RAW, CF_UNSAID };

struct device_choice {
    enum { DEVICE_AUTO, DEVICE_CPU, DEVICE_VULKAN } kind;
    int index; /* -1 for the best */
};

struct settings {
    int threads;
    int64_t memory;
    enum overflow overflow;
    enum cf_mode cf;
    bool has_dtype;
    tnsr_dtype dtype;
    const struct format *from, *to;
    struct filter filters[2];
    int filter_count;
    struct shape chunk;
    struct device_choice device;
    int64_t shard, shard_count; /* the count is 0 without --shard */
};

tnsr_status settings_parse(struct settings *settings, const struct tool_options *options,
                           tnsr_error *error);
/* NULL stands for $TNSR_DEVICE, and that for "auto". */
tnsr_status settings_parse_device(const char *text, struct device_choice *choice,
                                  tnsr_error *error);
tnsr_status settings_parse_integer(const char *flag, const char *text, int64_t low, int64_t high,
                                   int64_t *value, tnsr_error *error);
/* Leaves the value alone where the text is NULL. */
tnsr_status settings_parse_real(const char *flag, const char *text, double low, double high,
                                double *value, tnsr_error *error);

#endif
