/* tnsr run-op, by name and with -e */
#include "expr/apply.h"
#include "expr/parse.h"
#include "run/save.h"

static tnsr_status bind_operand(struct session *session, const char *text, struct binding *bindings,
                                int index)
{
    struct binding *binding = &bindings[index];
    const char *operand;
    TRY(session_split_name(session, text, &binding->name, &operand));
    if (!binding->name || binding->name[parse_name_length(binding->name)])
        return with_hint(fail_usage(session->error,
                                    "%s: an operand of -e needs a name of letters, digits and _",
                                    text),
                         session->error, "write it as x=%s", operand);
    for (int i = 0; i < index; i++)
        if (strcmp(bindings[i].name, binding->name) == 0)
            return fail_usage(session->error, "%s: two operands have this name", binding->name);
    TRY_NODE(session, binding->node = source_of_operand(session, operand));
    return TNSR_OK;
}

static tnsr_status evaluate_expression(struct session *session, const struct tool_list *operands,
                                       struct node **node)
{
    const struct tool_options *options = session->options;
    if (options->axis || options->keepdims || options->ddof)
        return fail_usage(session->error,
                          "run-op: with -e, give axis, keepdims and ddof inside the expression");
    struct binding *bindings = ARENA_NEW(&session->arena, struct binding, operands->count);
    TRY_ALLOC(bindings, session->error);
    for (int i = 0; i < operands->count; i++)
        TRY(bind_operand(session, operands->items[i], bindings, i));
    *node = parse_expression(&session->graph, options->expression, bindings, operands->count);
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

static tnsr_status evaluate_by_name(struct session *session, const struct tool_list *words,
                                    struct node **node)
{
    const struct tool_options *options = session->options;
    struct argument arguments[MAX_PARAMETERS + 3];
    int count = 0;
    TRY_NODE(session, apply_knows(&session->graph, words->items[0]));
    if (words->count - 1 > MAX_PARAMETERS)
        return fail_usage(session->error, "%s: too many operands", words->items[0]);
    for (; count < words->count - 1; count++) {
        arguments[count] =
            (struct argument){NULL, source_of_operand(session, words->items[count + 1])};
        TRY_NODE(session, arguments[count].node);
    }
    TRY(add_keyword(session, "axis", options->axis, arguments, &count));
    TRY(add_keyword(session, "keepdims", options->keepdims ? "true" : NULL, arguments, &count));
    TRY(add_keyword(session, "ddof", options->ddof, arguments, &count));
    *node = apply_function(&session->graph, words->items[0], arguments, count);
    return TNSR_OK;
}

static tnsr_status run_op(struct session *session, void *arguments)
{
    struct node *node;
    TRY(settings_parse_device(session->options->device, &session->settings.device, session->error));
    TRY((session->options->expression ? evaluate_expression : evaluate_by_name)(session, arguments,
                                                                                &node));
    return save_result(session, result_of_node(node));
}

tnsr_status tool_run_op(const struct tool_options *options, struct tool_list arguments,
                        tnsr_error *error)
{
    return session_run(options, run_op, &arguments, error);
}
