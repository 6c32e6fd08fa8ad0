/* tnsr run-op */
#include <string.h>

#include "cli.h"

static void list_functions(void)
{
    const char *family = "";
    struct tool_function function;
    for (int i = 0; tool_function(i, &function); family = function.family, i++) {
        char call[96];
        if (strcmp(family, function.family) != 0)
            printf("%s%s\n", i ? "\n" : "", function.family);
        snprintf(call, sizeof call, "%s(%s)", function.name, function.parameters);
        printf("  %-26s  %s%s%s\n", call, function.summary, function.alias ? "; also " : "",
               function.alias ? function.alias : "");
    }
    fputs("\nCasts\n ", stdout);
    for (tnsr_dtype dtype = 0; tnsr_dtype_name(dtype); dtype++)
        printf(" %s(x)%s", tnsr_dtype_name(dtype), dtype % 9 == 8 ? "\n " : "");
    putchar('\n');
}

static tnsr_status run(struct invocation *invocation, tnsr_error *error)
{
    const struct tool_options *tool = &invocation->tool;
    if (invocation->list) {
        list_functions();
        return TNSR_OK;
    }
    if (tool->shader)
        return tool_run_shader(tool, invocation->arguments, error);
    if (tool->out_spec || tool->groups || tool->push || tool->repeat || tool->specializations.count)
        return tool_fail(
            error, TNSR_ERROR_USAGE,
            "run-op: --out-spec, --groups, --push, --spec and --repeat go with --shader");
    if (!tool->expression && invocation->arguments.count == 0) {
        tool_fail(error, TNSR_ERROR_USAGE,
                  "run-op: give a function's name, or an expression after -e");
        tool_hint(error, "tnsr run-op --list shows the functions");
        return TNSR_ERROR_USAGE;
    }
    return tool_run_op(tool, invocation->arguments, error);
}

static const struct option options[] = {
    {"--expr", OPTION_TEXT, offsetof(struct invocation, tool.expression), "EXPR",
     "an expression over the named operands", "-e"},
    TEXT("--axis", tool.axis, "A[,A]", "the function's axis or axes"),
    FLAG("--keepdims", tool.keepdims, "keep reduced axes, with extent 1"),
    TEXT("--ddof", tool.ddof, "N", "var and std divide by the count minus this"),
    TEXT("--device", tool.device, "D", "auto, cpu or vulkan[:N] (default: $TNSR_DEVICE, or auto)"),
    FLAG("--explain", tool.explain, "print the plan, and run nothing"),
    FLAG("--list", list, "list the functions"),
    TEXT("--shader", tool.shader, "K.spv", "run a SPIR-V compute shader"),
    TEXT("--out-spec", tool.out_spec, "SPEC", "its output's shape and dtype, such as 1024xf32"),
    TEXT("--groups", tool.groups, "X[,Y,Z]", "its workgroups (default: enough for the output)"),
    TEXT("--push", tool.push, "T:V,...", "its push constants, such as f32:2.5,u32:7"),
    LIST("--spec", tool.specializations, "ID=T:V", "a specialization constant; may be repeated"),
    TEXT("--repeat", tool.repeat, "N", "dispatch it N times"),
    {0},
};

const struct command command_run_op = {
    "run-op",
    "compute a function, an expression or a shader",
    "run-op FUNCTION OPERAND... [-o REF]\nrun-op -e EXPR NAME=OPERAND... [-o REF]\nrun-op --shader "
    "K.spv REF... --out-spec SPEC [-o REF]",
    "tnsr run-op mean x.npy --axis 0 -o mean.npy\ntnsr run-op -e 'relu(x @ w + b)' x=x.npy "
    "w=model.h5:/w b=model.h5:/b -o out.h5:/y",
    0,
    -1,
    {options, shard_options, writing_options, reading_options},
    run};
