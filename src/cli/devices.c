/* tnsr devices */
#include <inttypes.h>

#include "cli.h"

static void add_to_json(void *devices, const struct tool_fact *facts, int count)
{
    cJSON *object = json_add(devices, NULL, cJSON_CreateObject());
    for (const struct tool_fact *fact = facts; fact < facts + count; fact++)
        json_add(object, fact->key,
                 fact->text      ? json_text(fact->text)
                 : fact->is_flag ? cJSON_CreateBool(fact->number != 0)
                                 : json_integer(fact->number));
}

/* The first two facts are the id and the name. */
static void print_device(void *user, const struct tool_fact *facts, int count)
{
    (void)user;
    printf("%s  %s\n", facts[0].text, facts[1].text);
    for (const struct tool_fact *fact = facts + 2; fact < facts + count; fact++) {
        printf("  %-16s ", fact->key);
        if (fact->text || fact->is_flag)
            puts(fact->text ? fact->text : fact->number ? "yes" : "no");
        else
            printf("%" PRId64 "%s\n", fact->number >> (fact->number >> 20 ? 20 : 0),
                   fact->number >> 20 ? " MiB" : "");
    }
}

static tnsr_status run(struct invocation *invocation, tnsr_error *error)
{
    tnsr_error absent = {0};
    if (invocation->json) {
        cJSON *document = json_document();
        const tnsr_status status = tool_devices(
            add_to_json, json_add(document, "devices", cJSON_CreateArray()), &absent, error);
        json_add(document, "built_with_cooperative_matrices",
                 cJSON_CreateBool(tool_has_cooperative_matrices()));
        json_add(document, "vulkan_unavailable",
                 json_text(absent.status != TNSR_OK ? absent.message : NULL));
        return json_print(document, status, error);
    }
    const tnsr_status status = tool_devices(print_device, NULL, &absent, error);
    if (absent.status != TNSR_OK)
        puts(absent.message);
    if (status == TNSR_OK)
        printf("this build %s the cooperative matrix (tensor core) path\n",
               tool_has_cooperative_matrices() ? "has" : "lacks");
    return status;
}

static const struct option options[] = {FLAG("--json", json, "print one JSON object"), {0}};

const struct command command_devices = {"devices",
                                        "list the CPU and the Vulkan devices",
                                        "devices [--json]",
                                        "tnsr devices",
                                        0,
                                        0,
                                        {options},
                                        run};
