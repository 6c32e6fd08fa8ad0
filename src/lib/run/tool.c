/* The small services of tool.h. */
#include "tool.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/outfile.h"
#include "base/text.h"
#include "cpu/cpu.h"
#include "tensor/scalar.h"
#include "vulkan/vulkan.h"

const char *tnsr_version(void)
{
    return TNSR_VERSION;
}

tnsr_status tool_devices(void (*report)(void *user, const struct tool_fact *, int count),
                         void *user, tnsr_error *why_no_vulkan, tnsr_error *error)
{
    TRY(cpu_report(report, user, error));
    why_no_vulkan->status = vulkan_report(report, user, why_no_vulkan);
    return TNSR_OK;
}

bool tool_has_cooperative_matrices(void)
{
    return vulkan_built_with_cooperative_matrices();
}

bool tool_function(int index, struct tool_function *function)
{
    if (index >= function_count)
        return false;
    const struct function *row = &function_table[index];
    *function =
        (struct tool_function){row->family, row->name, row->alias, row->parameters, row->summary};
    return true;
}

char *tool_escape(char *out, size_t size, const char *text)
{
    return text_escape(out, size, text);
}

int tool_character_length(const char *text)
{
    return text_character_length(text);
}

char *tool_format_number(char text[TOOL_NUMBER_TEXT], tnsr_dtype dtype, long double value)
{
    return scalar_format(text, dtype_part(dtype), value);
}

int tool_shortest(char text[TOOL_NUMBER_TEXT], tnsr_dtype dtype, double value)
{
    return scalar_shortest(text, dtype_part(dtype), value);
}

bool tool_suggest(const char *word, const char *const *candidates, tnsr_error *error)
{
    struct nearest nearest = {.word = word};
    for (; *candidates; candidates++)
        nearest_offer(&nearest, *candidates);
    return nearest_hint(&nearest, error);
}

tnsr_status tool_fail(tnsr_error *error, tnsr_status status, const char *format, ...)
{
    char message[sizeof error->message];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    return fail(error, status, "%s", message);
}

void tool_hint(tnsr_error *error, const char *hint)
{
    error_hint(error, "%s", hint);
}

void tool_remove_temporary_files(void)
{
    outfile_abandon();
}
