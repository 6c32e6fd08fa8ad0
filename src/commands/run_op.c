/* tnsr run-op, by name and with -e */
#include "base/table.h"
#include "command.h"
#include "expr/apply.h"
#include "expr/parse.h"

struct flags {
    const char *expression, *axis, *ddof; /* all three are in the language of expressions */
    bool keepdims, list;
    struct shader_flags shader;
};

static void list_functions(void)
{
    const char *family = "";
    for (const struct function *f = function_table; f < function_table + function_count;
         family = f++->family) {
        if (strcmp(family, f->family) != 0)
            printf("%s%s\n", *family ? "\n" : "", f->family);
        printf("  %-26s  %s%s%s\n", function_signature(f).text, f->summary,
               f->alias ? "; also " : "", f->alias ? f->alias : "");
    }
    fputs("\nCasts\n ", stdout);
    for (int i = 0; i < DTYPE_COUNT; i++)
        printf(" %s(x)%s", dtype_name((tnsr_dtype)i), i % 9 == 8 ? "\n " : "");
    putchar('\n');
}

static tnsr_status bind_operand(struct session *session, const char *text, struct table *taken,
                                struct binding *binding)
{
    const char *operand;
    TRY(session_split_name(session, text, &binding->name, &operand));
    if (!binding->name || binding->name[parse_name_length(binding->name)])
        return with_hint(fail_usage(session->error,
                                    "%s: an operand of -e needs a name of letters, digits and _",
                                    text),
                         session->error, "write it as x=%s", operand);
    void **place = table_place(taken, &session->arena, binding->name, strlen(binding->name));
    TRY_ALLOC(place, session->error);
    if (*place)
        return fail_usage(session->error, "%s: two operands have this name", binding->name);
    TRY_NODE(session, *place = binding->node = source_of_operand(session, operand));
    return TNSR_OK;
}

static tnsr_status evaluate_expression(struct session *session, const struct flags *flags,
                                       struct words operands, struct node **node)
{
    if (flags->axis || flags->keepdims || flags->ddof)
        return fail_usage(session->error,
                          "run-op: with -e, give axis, keepdims and ddof inside the expression");
    struct table taken = {0};
    struct binding *bindings = ARENA_NEW(&session->arena, struct binding, operands.count);
    TRY_ALLOC(bindings, session->error);
    for (int i = 0; i < operands.count; i++)
        TRY(bind_operand(session, operands.items[i], &taken, &bindings[i]));
    *node = parse_expression(&session->graph, flags->expression, bindings, operands.count);
    return TNSR_OK;
}

static tnsr_status add_keyword(struct session *session, const char *keyword, const char *text,
                               struct argument *arguments, int *count)
{
    if (!text)
        return TNSR_OK;
    const char *bracketed = arena_printf(&session->arena, "(%s)", text);
    TRY_ALLOC(bracketed, session->error);
    arguments[*count] =
        (struct argument){keyword, parse_formula(&session->graph, bracketed, NULL, 0)};
    return arguments[(*count)++].node
               ? TNSR_OK
               : fail_usage(session->error, "--%s: '%s' is not a number or a list of them", keyword,
                            text);
}

static tnsr_status evaluate_by_name(struct session *session, const struct flags *flags,
                                    struct words words, struct node **node)
{
    struct argument arguments[MAX_PARAMETERS + 3];
    int count = 0;
    TRY_NODE(session, apply_knows(&session->graph, words.items[0]));
    if (words.count - 1 > MAX_PARAMETERS)
        return fail_usage(session->error, "%s: too many operands", words.items[0]);
    for (; count < words.count - 1; count++) {
        arguments[count] =
            (struct argument){NULL, source_of_operand(session, words.items[count + 1])};
        TRY_NODE(session, arguments[count].node);
    }
    TRY(add_keyword(session, "axis", flags->axis, arguments, &count));
    TRY(add_keyword(session, "keepdims", flags->keepdims ? "true" : NULL, arguments, &count));
    TRY(add_keyword(session, "ddof", flags->ddof, arguments, &count));
    *node = apply_function(&session->graph, words.items[0], arguments, count);
    return TNSR_OK;
}

static tnsr_status run(struct session *session, const void *own, struct words arguments)
{
    const struct flags *flags = own;
    const struct shader_flags *shader = &flags->shader;
    struct node *node;
    if (flags->list) {
        list_functions();
        return TNSR_OK;
    }
    TRY(settings_choose_device(&session->settings, session->error));
    if (shader->path &&
        (flags->expression || session->settings.shard.count || session->settings.explain))
        return fail_usage(session->error, "--shader cannot be given with -e, --shard or --explain");
    if (shader->path)
        return run_shader(session, shader, arguments);
    if (shader->out_spec || shader->groups.is_given || shader->push || shader->repeats.is_given ||
        shader->constants.count)
        return fail_usage(
            session->error,
            "run-op: --out-spec, --groups, --push, --spec and --repeat go with --shader");
    if (!flags->expression && arguments.count == 0)
        return with_hint(
            fail_usage(session->error, "run-op: give a function's name, or an expression after -e"),
            session->error, "tnsr run-op --list shows the functions");
    TRY((flags->expression ? evaluate_expression : evaluate_by_name)(session, flags, arguments,
                                                                     &node));
    return save_result(session, result_of_node(node));
}

static const struct option options[] = {
    {.name = "--expr",
     .value = "EXPR",
     FLAG(expression),
     .short_name = "-e",
     .help = "an expression over the named operands"},
    {.name = "--axis", .value = "A[,A]", FLAG(axis), .help = "the function's axis or axes"},
    {.name = "--keepdims", FLAG(keepdims), .help = "keep reduced axes, with extent 1"},
    {.name = "--ddof",
     .value = "N",
     FLAG(ddof),
     .help = "var and std divide by the count minus this"},
    {.name = "--list", FLAG(list), .help = "list the functions"},
    {.name = "--shader",
     .value = "K.spv",
     FLAG(shader.path),
     .help = "run a SPIR-V compute shader"},
    {.name = "--out-spec",
     .value = "SPEC",
     FLAG(shader.out_spec),
     .help = "its output's shape and dtype, such as 1024xf32"},
    {.name = "--groups",
     .value = "X[,Y,Z]",
     FLAG(shader.groups),
     .parse = option_shape,
     .help = "its workgroups (default: enough for the output)"},
    {.name = "--push",
     .value = "T:V,...",
     FLAG(shader.push),
     .help = "its push constants, such as f32:2.5,u32:7"},
    {.name = "--spec",
     .value = "ID=T:V",
     FLAG(shader.constants),
     .repeats = true,
     .help = "a specialization constant; may be repeated"},
    {.name = "--repeat",
     .value = "N",
     FLAG(shader.repeats),
     .parse = option_integer,
     .low = 1,
     .high = INT64_MAX,
     .help = "dispatch it N times"},
    {0},
};

const struct command command_run_op = {
    .name = "run-op",
    .summary = "compute a function, an expression or a shader",
    .usage = "run-op FUNCTION OPERAND... [-o REF]\n"
             "run-op -e EXPR NAME=OPERAND... [-o REF]\n"
             "run-op --shader K.spv REF... --out-spec SPEC [-o REF]",
    .examples = "tnsr run-op mean x.npy --axis 0 -o mean.npy\n"
                "tnsr run-op -e 'relu(x @ w + b)' x=x.npy w=model.h5:/w b=model.h5:/b -o out.h5:/y",
    .most = -1,
    .options = options,
    .flags_size = sizeof(struct flags),
    .shared = {device_options, shard_options, writing_options, reading_options},
    .run = run,
};
