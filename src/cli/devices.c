/* tnsr devices: lists the CPU and the Vulkan devices, with what each can do. */
#include <inttypes.h>

#include "command.h"
#include "cpu/cpu.h"
#include "vulkan/vulkan.h"

struct flags {
    bool json, test;
};

static void add_to_json(void *devices, const struct device_fact *facts, int count)
{
    cJSON *object = json_add(devices, NULL, cJSON_CreateObject());
    for (const struct device_fact *fact = facts; fact < facts + count; fact++) {
        if (fact->text)
            json_add(object, fact->key, json_text(fact->text));
        else if (fact->is_flag)
            json_add(object, fact->key, cJSON_CreateBool(fact->number != 0));
        else
            json_add(object, fact->key, json_number(TNSR_I64, fact->number));
    }
}

/* The first two facts are the id and the name. */
static void print_device(void *user, const struct device_fact *facts, int count)
{
    (void)user;
    printf("%s  %s\n", facts[0].text, facts[1].text);
    for (const struct device_fact *fact = facts + 2; fact < facts + count; fact++) {
        printf("  %-17s", fact->key);
        if (fact->text || fact->is_flag) {
            const char *flag = fact->number ? "yes" : "no";
            puts(fact->text ? fact->text : flag);
        } else {
            printf("%" PRId64 "%s\n", fact->number >> (fact->number >> 20 ? 20 : 0),
                   fact->number >> 20 ? " MiB" : "");
        }
    }
}

/* `absent` gets the reason where there is no Vulkan device. */
static tnsr_status report_devices(device_reporter *report, void *user, tnsr_error *absent,
                                  const char **advice, tnsr_error *error)
{
    TRY(cpu_report(report, user, error));
    absent->status = vulkan_report(report, user, advice, absent);
    return TNSR_OK;
}

static tnsr_status run(struct session *session, const void *own, struct words arguments)
{
    const struct flags *flags = own;
    tnsr_error absent = {0};
    const char *advice = NULL;
    if (flags->test)
        return test_devices(session, arguments.count ? arguments.items[0] : NULL, flags->json);
    if (arguments.count)
        return fail_usage(session->error, "devices: a device is named only with --test");
    if (flags->json) {
        cJSON *document = json_document();
        const tnsr_status status =
            report_devices(add_to_json, json_add(document, "devices", cJSON_CreateArray()), &absent,
                           &advice, session->error);
        json_add(document, "built_with_cooperative_matrices",
                 cJSON_CreateBool(vulkan_built_with_cooperative_matrices()));
        json_add(document, "vulkan_unavailable",
                 json_text(absent.status != TNSR_OK ? absent.message : NULL));
        json_add(document, "advice", json_text(advice));
        return json_print(document, status, session->error);
    }
    TRY(report_devices(print_device, NULL, &absent, &advice, session->error));
    if (absent.status != TNSR_OK)
        puts(absent.message);
    if (advice)
        puts(advice);
    printf("this build %s the cooperative matrix (tensor core) path\n",
           vulkan_built_with_cooperative_matrices() ? "has" : "lacks");
    return TNSR_OK;
}

static const struct option options[] = {
    {.name = "--test",
     FLAG(test),
     .help = "test each Vulkan device against the CPU, and measure it"},
    {.name = "--json", FLAG(json), .help = "print one JSON object"},
    {0},
};

const struct command command_devices = {
    .name = "devices",
    .summary = "list the CPU and the Vulkan devices, or test them",
    .usage = "devices [--json]\ndevices --test [vulkan:N] [--json]",
    .usual = "--json --test",
    .examples = "tnsr devices\ntnsr devices --test --json >report.json",
    .most = 1,
    .options = options,
    .flags_size = sizeof(struct flags),
    .run = run,
};
