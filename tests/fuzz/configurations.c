#include <math.h>

#include "formats/checkpoint/configuration.h"
#include "fuzz.h"
#include "input/models/lora.h"

#define TENSOR(name, dtype, shape, start, end)                                                     \
    "\"" name "\":{\"dtype\":\"" dtype "\",\"shape\":" shape ",\"data_offsets\":[" #start "," #end \
    "]}"

static char folder[] = "/tmp/tnsr-fuzz-XXXXXX", weights[64], settings[64];

static void remove_folder(void)
{
    unlink(weights);
    unlink(settings);
    rmdir(folder);
}

static void make_folder(void)
{
    /* clang-format off */
    static const char header[] = "{"
        TENSOR("a.weight", "F8_E4M3", "[4,6]", 0, 24) ","
        TENSOR("a.weight_scale", "F16", "[2,2]", 24, 32) ","
        TENSOR("b.qweight", "I32", "[1,8]", 32, 64) ","
        TENSOR("b.qzeros", "I32", "[2,1]", 64, 72) ","
        TENSOR("b.scales", "F16", "[2,8]", 72, 104) ","
        TENSOR("c_blocks", "U8", "[1,1,16]", 104, 120) ","
        TENSOR("c_scales", "U8", "[1,1]", 120, 121) ","
        TENSOR("wte.weight", "F16", "[1,1]", 121, 123) "}";
    /* clang-format on */
    uint8_t file[8 + sizeof header - 1 + 123] = {(sizeof header - 1) & 255,
                                                 (sizeof header - 1) >> 8};
    if (!mkdtemp(folder))
        abort();
    snprintf(weights, sizeof weights, "%s/model.safetensors", folder);
    snprintf(settings, sizeof settings, "%s/" CONFIGURATION, folder);
    memcpy(file + 8, header, sizeof header - 1);
    put(weights, file, sizeof file);
    atexit(remove_folder);
}

/* What is edited must still be JSON, and have the new key. */
static void try_editing(const struct configuration *configuration, struct arena *arena)
{
    const struct configuration_changes changes = {
        true, true, 5, 6, "float16", {(const char *[]){"new key=[1]"}, 1}};
    const char *text;
    cJSON *json;
    tnsr_error error;
    if (configuration_edit(configuration, &changes, arena, &text, &error) != TNSR_OK ||
        json_parse(text, (int64_t)strlen(text), "edited", arena, &json, &error) != TNSR_OK ||
        !cJSON_IsArray(json_member(json, "new key")))
        abort();
    cJSON_Delete(json);
}

/* The input is a checkpoint's config.json, and an adapter's too. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct configuration configuration;
    struct lora_settings adapter;
    tnsr_error error;
    if (!weights[0])
        make_folder();
    put(settings, data, size);
    const tnsr_status status =
        tnsr_save_all(&(tnsr_operand){.ref = folder}, 1, "/dev/null",
                      (const char *[]){"threads=1", "dtype=f32", "to=npz", NULL}, &error);
    if (status != TNSR_OK)
        check_outcome(status, &error, NULL);
    if (configuration_read(&configuration, folder, CONFIGURATION, &arena, &error) == TNSR_OK &&
        configuration.json) {
        try_editing(&configuration, &arena);
        if (lora_settings_read(&adapter, configuration.json, "adapter", &arena, &error) ==
                TNSR_OK &&
            !(lora_number_of(&adapter.rank, "model.layers.10.q_proj") < INFINITY))
            abort();
    }
    arena_free(&arena);
    return 0;
}
