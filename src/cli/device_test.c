/* tnsr devices --test: runs the self-test on each Vulkan device, and prints the verdicts. */
#include "command.h"
#include "session/self_test.h"
#include "vulkan/vulkan.h"

static const struct {
    const char *key, *label, *unit;
} rates[RATE_COUNT] = {
    [RATE_LINK] = {"link_bytes_per_second", "link", "GB/s"},
    [RATE_MEMORY] = {"memory_bytes_per_second", "memory", "GB/s"},
    [RATE_F32] = {"f32_flops", "f32 products", "GFLOP/s"},
    [RATE_F16] = {"f16_flops", "f16 products", "GFLOP/s"},
    [RATE_F64] = {"f64_flops", "f64 products", "GFLOP/s"},
};

static const char *outcome_of(const struct verdict *verdict, int feature)
{
    if (verdict->failed >> feature & 1)
        return "failed";
    if (verdict->passed >> feature & 1)
        return "passed";
    if (!(verdict->card.offered >> feature & 1))
        return "absent";
    return verdict->card.features >> feature & 1 ? "untested" : "off";
}

static void print_verdict(const struct verdict *verdict)
{
    printf("%s\n  %-17s%s\n", verdict->card.name, "driver", verdict->card.driver);
    for (int i = 0; i < FEATURE_COUNT; i++)
        printf("  %-17s%s%s%s\n", feature_names[i], outcome_of(verdict, i),
               verdict->failed >> i & 1 ? ": " : "", verdict->reasons[i]);
    if (verdict->start_seconds > 0)
        printf("  %-17s%.0f ms\n", "start-up", 1e3 * verdict->start_seconds);
    for (int i = 0; i < RATE_COUNT; i++)
        if (verdict->rates[i] > 0)
            printf("  %-17s%.1f %s\n", rates[i].label, verdict->rates[i] / 1e9, rates[i].unit);
}

static cJSON *json_measured(double value)
{
    return value > 0 ? json_number(TNSR_F32, (float)value) : cJSON_CreateNull();
}

static void add_verdict(cJSON *device, const struct verdict *verdict)
{
    const struct card *card = &verdict->card;
    json_add(device, "name", json_text(card->model_name));
    json_add(device, "driver", json_text(card->driver));
    json_add(device, "vendor_id", json_number(TNSR_I64, card->vendor));
    json_add(device, "device_id", json_number(TNSR_I64, card->model));
    json_add(device, "subgroup_size", json_number(TNSR_I64, card->subgroup_size));
    json_add(device, "memory", json_number(TNSR_I64, card->memory_bytes));
    json_add(device, "software", cJSON_CreateBool(card->is_software));
    json_add(device, "usable", cJSON_CreateBool(!(REQUIRED_FEATURES & ~verdict->passed)));
    cJSON *features = json_add(device, "features", cJSON_CreateObject()),
          *reasons = json_add(device, "reasons", cJSON_CreateObject());
    for (int i = 0; i < FEATURE_COUNT; i++) {
        json_add(features, feature_names[i], json_text(outcome_of(verdict, i)));
        if (verdict->failed >> i & 1)
            json_add(reasons, feature_names[i], json_text(verdict->reasons[i]));
    }
    json_add(device, "start_seconds", json_measured(verdict->start_seconds));
    for (int i = 0; i < RATE_COUNT; i++)
        json_add(device, rates[i].key, json_measured(verdict->rates[i]));
}

struct survey {
    struct session *session;
    cJSON *devices; /* NULL where the report is text */
    bool is_named, has_nvidia, has_failed;
};

static void test_device(struct survey *s, int index)
{
    struct verdict verdict = {0};
    struct arena lock = {0};
    tnsr_error error = {0};
    char id[32];
    const bool is_found = self_test_find(s->session, index, &verdict.card, &error) == TNSR_OK;
    const struct card card = verdict.card;
    const bool is_skipped = is_found && card.is_hidden && !s->is_named;
    s->has_nvidia |= card.vendor == VENDOR_NVIDIA;
    if (is_found && !is_skipped) {
        verdict_lock(&card, &lock);
        self_test_run(s->session, &card, &verdict, &error);
        arena_free(&lock);
    }
    s->has_failed |= verdict.failed || error.status != TNSR_OK;
    snprintf(id, sizeof id, "vulkan:%d", index);
    if (s->devices) {
        cJSON *device = json_add(s->devices, NULL, cJSON_CreateObject());
        json_add(device, "id", json_text(id));
        json_add(device, "skipped", cJSON_CreateBool(is_skipped));
        json_add(device, "error", json_text(error.status != TNSR_OK ? error.message : NULL));
        if (is_found)
            add_verdict(device, &verdict);
    } else if (is_skipped || error.status != TNSR_OK) {
        printf("%s\n  %s\n", is_found ? card.name : id,
               is_skipped ? "skipped, as it may be another job's" : error.message);
    } else {
        print_verdict(&verdict);
    }
    fflush(stdout);
}

tnsr_status test_devices(struct session *session, const char *named, bool as_json)
{
    int index = VULKAN_BEST;
    struct card first;
    if (named && !card_parse_id(named, &index))
        return fail_usage(session->error, "devices: '%s' is no device to test; that is vulkan:N",
                          named);
    tnsr_status status = self_test_find(session, index, &first, session->error);
    if (status != TNSR_OK && status != TNSR_ERROR_DEVICE)
        return status;
    cJSON *document = as_json ? json_document() : NULL;
    struct survey survey = {session, .is_named = named != NULL};
    if (as_json) {
        json_add(document, "version", json_text(tnsr_version()));
        json_add(document, "built_with_cooperative_matrices",
                 cJSON_CreateBool(vulkan_built_with_cooperative_matrices()));
        json_add(document, "vulkan_unavailable",
                 json_text(status != TNSR_OK ? session->error->message : NULL));
        survey.devices = json_add(document, "devices", cJSON_CreateArray());
    }
    for (int i = 0; status == TNSR_OK && i < first.device_count; i++)
        if (!named || i == index)
            test_device(&survey, i);
    const char *advice = named ? NULL : vulkan_advise(survey.has_nvidia);
    if (survey.has_failed)
        error_set(session->error, TNSR_ERROR_CHECK, "the self-test failed");
    status = status != TNSR_OK || survey.has_failed ? TNSR_ERROR_CHECK : TNSR_OK;
    if (!as_json) {
        if (advice)
            puts(advice);
        return status;
    }
    json_add(document, "advice", json_text(advice));
    json_add(document, "passed", cJSON_CreateBool(status == TNSR_OK));
    return json_print(document, status, session->error);
}
