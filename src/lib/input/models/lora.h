/* What peft's adapter_config.json says of a LoRA. */
#ifndef TNSR_INPUT_MODELS_LORA_H
#define TNSR_INPUT_MODELS_LORA_H

#include "base/json.h"

enum { LORA_MAX_PATTERNS = 65536, LORA_MAX_EXPRESSIONS = 256 };

/* A number, and the modules that have another. */
struct lora_number {
    double usual;
    struct lora_pattern *patterns;
    int count;
};

struct lora_settings {
    struct lora_number rank, alpha;
    const cJSON *saved_modules;
    bool is_rank_stabilised, is_dora, is_transposed, trains_biases, keeps_tie;
};

/* Fails for a setting that is not understood. */
tnsr_status lora_settings_read(struct lora_settings *settings, const cJSON *json, const char *label,
                               struct arena *arena, tnsr_error *error);
double lora_number_of(const struct lora_number *number, const char *module);
/* Whether a tensor lies in one of modules_to_save. */
bool lora_saves(const struct lora_settings *settings, const char *name);

#endif
