/* tnsr run-op: binds the operands, and computes a function or an expression. */
#include "base/table.h"
#include "base/text.h"
#include "command.h"
#include "expr/axes/axes.h"
#include "expr/axes/calendar.h"
#include "expr/calls/apply.h"
#include "expr/parse.h"
#include "jobs/each.h"
#include "output/collect.h"

struct flags {
    const char *expression, *axis, *ddof; /* all three are in the language of expressions */
    const char *by, *every;
    const char *from_file; /* an expression too */
    bool keepdims, list, each, stack;
    struct shader_flags shader;
};

static void list_family(const struct family *family)
{
    printf("%s\n", family->title);
    for (const struct function *f = family->rows; f->name; f++) {
        if (!f->summary)
            continue;
        printf("  %-26s  %s%s", function_signature(f).text, f->summary,
               f->aliases ? "; also " : "");
        for (const char *at = f->aliases; at && *at; at++)
            printf(*at == ' ' ? ",%c" : "%c", *at);
        putchar('\n');
    }
    putchar('\n');
}

static void list_functions(void)
{
    for (const struct family *const *family = function_families; *family; family++)
        if ((*family)->title)
            list_family(*family);
    fputs("Casts\n ", stdout);
    for (int i = 0; i < DTYPE_COUNT; i++)
        printf(" %s(x)%s", dtype_name((tnsr_dtype)i), i % 9 == 8 ? "\n " : "");
    putchar('\n');
}

/* What is computed from the operands: an expression over their names, or a function of them. */
struct request {
    struct formula formula;
    const struct flags *flags;
    const char *expression;
    struct callee callee;
    bool takes_list;
    bool has_keys;                     /* the last operand is that of --by */
    const char *texts[MAX_PARAMETERS]; /* the arguments that are no operands */
    const char **names;
    struct words operands;
};

static tnsr_status name_operands(struct session *session, struct request *request)
{
    const struct flags *flags = request->flags;
    struct table taken = {0};
    if (flags->axis || flags->keepdims || flags->ddof || flags->by || flags->every)
        return fail_usage(
            session->error,
            "run-op: with -e, give axis, keepdims, ddof, by and every inside the expression");
    request->names = ARENA_NEW(&session->arena, const char *, request->operands.count);
    const struct words given = {arena_copy(&session->arena, (const void *)request->operands.items,
                                           request->operands.count, sizeof(char *)),
                                request->operands.count};
    TRY_ALLOC(request->names && given.items, session->error);
    for (int i = 0; i < request->operands.count; i++) {
        const char *text = request->operands.items[i], *name;
        TRY(operand_split_name(session, text, &name, &request->operands.items[i]));
        if (!name && !flags->from_file) {
            error_set(session->error, TNSR_ERROR_USAGE, "%s: an operand of -e needs a name", text);
            habits_hint_expression(request->expression, given, session->settings->output,
                                   session->error);
            return TNSR_ERROR_USAGE;
        }
        if (!name || name[parse_name_length(name)])
            return with_hint(
                fail_usage(session->error,
                           "%s: an operand of -e needs a name of letters, digits and _", text),
                session->error, "write it as x=%s", request->operands.items[i]);
        void **place = table_place(&taken, &session->arena, name, strlen(name));
        TRY_ALLOC(place, session->error);
        if (*place)
            return fail_usage(session->error, "%s: two operands have this name", name);
        *place = (void *)(request->names[i] = name);
    }
    return TNSR_OK;
}

static tnsr_status apply_expression(struct session *session, const struct formula *formula,
                                    struct node *const *operands, struct bindings *outcome)
{
    const struct request *request = (const struct request *)formula;
    struct binding *bindings =
        ARENA_NEW(session->graph.arena, struct binding, request->operands.count);
    TRY_ALLOC(bindings, session->error);
    for (int i = 0; i < request->operands.count; i++)
        bindings[i] = (struct binding){request->names[i], operands[i]};
    TRY_NODE(session, parse_results(&session->graph, request->expression, bindings,
                                    request->operands.count, outcome));
    return TNSR_OK;
}

static tnsr_status add_keyword(struct session *session, const char *keyword, const char *text,
                               struct argument *arguments, int *count)
{
    if (!text)
        return TNSR_OK;
    const char *bracketed = arena_printf(session->graph.arena, "(%s)", text);
    TRY_ALLOC(bracketed, session->error);
    struct node *node = parse_formula(&session->graph, bracketed, NULL, 0);
    /* An axis may have the name of a constant, such as e. */
    if (strcmp(keyword, "axis") == 0 &&
        (!node || (node->kind == NODE_CONSTANT && !dtype_is_integer(node->dtype) &&
                   parse_name_length(text)))) {
        *session->error = (tnsr_error){0};
        node = axes_parse(&session->graph, text);
    }
    arguments[(*count)++] = (struct argument){keyword, node};
    return node ? TNSR_OK
                : fail_usage(session->error, "--%s: '%s' is not a number or a list of them",
                             keyword, text);
}

static tnsr_status apply_by_name(struct session *session, const struct formula *formula,
                                 struct node *const *operands, struct bindings *outcome)
{
    const struct request *request = (const struct request *)formula;
    const struct flags *flags = request->flags;
    struct graph *graph = &session->graph;
    struct argument *arguments =
        ARENA_NEW(graph->arena, struct argument, request->operands.count + MAX_PARAMETERS + 5);
    const int operand_count = request->operands.count - request->has_keys;
    int count = 0, used = 0;
    TRY_ALLOC(arguments, session->error);
    if (request->takes_list)
        TRY_NODE(session,
                 arguments[count++].node = graph_list(graph, used = operand_count, operands));
    for (const char *text;
         (text = count < MAX_PARAMETERS ? request->texts[count] : NULL) || used < operand_count;
         count++) {
        arguments[count].node = text ? graph_text(graph, text) : operands[used++];
        TRY_NODE(session, arguments[count].node);
    }
    TRY(add_keyword(session, "axis", flags->axis, arguments, &count));
    TRY(add_keyword(session, "keepdims", flags->keepdims ? "true" : NULL, arguments, &count));
    TRY(add_keyword(session, "ddof", flags->ddof, arguments, &count));
    if (flags->by)
        arguments[count++] = (struct argument){
            "by", request->has_keys ? operands[operand_count] : graph_text(graph, flags->by)};
    if (flags->every)
        arguments[count++] = (struct argument){"every", graph_text(graph, flags->every)};
    graph->random.draws = 0;
    TRY_NODE(session, results_of_value(graph, apply_call(graph, &request->callee, arguments, count),
                                       outcome));
    return TNSR_OK;
}

/* time.month and level are the first operand's coordinate, unless a file has that name. */
static bool names_coordinate(const char *text)
{
    const char *end = text + parse_name_length(text);
    return end > text && ref_file_length(text) == 0 &&
           (!*end || (*end == '.' && date_field_find(end + 1) < FIELD_COUNT));
}

static tnsr_status set_texts_apart(struct session *session, struct request *request)
{
    struct signature signature;
    signature_read(&signature, &request->callee.function);
    const struct words given = request->operands;
    struct words *operands = &request->operands;
    request->takes_list = signature.count > 0 && signature.parameters->type == PARAMETER_TENSORS &&
                          !signature.parameters->takes_rest;
    *operands = (struct words){ARENA_NEW(&session->arena, const char *, given.count + 1), 0};
    TRY_ALLOC(operands->items, session->error);
    for (int i = 0; i < given.count; i++) {
        const enum parameter_type type =
            i < signature.count ? signature.parameters[i].type : PARAMETER_TENSOR;
        const bool is_text =
            type == PARAMETER_TEXT || type == PARAMETER_CHOICE || type == PARAMETER_DTYPE ||
            (type == PARAMETER_ANY && strcmp(signature.parameters[i].name, "dtype") == 0);
        *(is_text ? &request->texts[i] : &operands->items[operands->count++]) = given.items[i];
    }
    request->has_keys = request->flags->by && !names_coordinate(request->flags->by);
    if (request->has_keys)
        operands->items[operands->count++] = request->flags->by;
    return TNSR_OK;
}

static tnsr_status read_expression(const struct option *option, const char *path, void *expression,
                                   tnsr_error *error)
{
    static char text[PARSE_MAX_LENGTH + 2]; /* the parser refuses one that fills it */
    const bool is_standard = strcmp(path, "-") == 0;
    FILE *file = is_standard ? stdin : fopen(path, "re");
    if (!file)
        return fail_errno(error, path);
    const size_t length = fread(text, 1, sizeof text - 1, file);
    const tnsr_status status = ferror(file) ? fail_errno(error, path) : TNSR_OK;
    if (!is_standard)
        fclose(file);
    text[length] = '\0';
    *(const char **)expression = text;
    if (status == TNSR_OK && strlen(text) < length)
        return with_hint(fail_usage(error, "%s %s: it holds a NUL byte, so it is no text in UTF-8",
                                    option->name, path),
                         error, "iconv -f UTF-16 -t UTF-8 converts what some editors save");
    return status;
}

static tnsr_status find_function(struct session *session, const char *name, struct request *request)
{
    tnsr_error *error = session->error;
    if (apply_find_typed(&session->graph, name, &request->callee))
        return TNSR_OK;
    if (habits_is_expression(name) &&
        !(ref_name_length(name) && ref_file_length(name + ref_name_length(name) + 1))) {
        error_set(error, TNSR_ERROR_USAGE, "unknown function '%s': an expression goes after -e",
                  name);
        habits_hint_expression(name, request->operands, session->settings->output, error);
    } else if (strchr(name, '=') || ref_file_length(name)) {
        error_set(error, TNSR_ERROR_USAGE, "unknown function '%s'", name);
        error_hint(error, "the operands follow a function's name, or -e and an expression");
    }
    return session_failure(session);
}

static tnsr_status evaluate(struct session *session, const struct flags *flags,
                            struct words arguments)
{
    const struct settings *settings = session->settings;
    struct request request = {.formula.apply = apply_expression,
                              .flags = flags,
                              .expression = flags->from_file ? flags->from_file : flags->expression,
                              .operands = arguments};
    if (request.expression) {
        TRY(name_operands(session, &request));
    } else {
        request = (struct request){.formula.apply = apply_by_name,
                                   .flags = flags,
                                   .operands = {arguments.items + 1, arguments.count - 1}};
        TRY(find_function(session, arguments.items[0], &request));
        TRY(set_texts_apart(session, &request));
    }
    if (flags->each)
        return each_save(session, request.operands, &request.formula, flags->stack);
    if (flags->stack || settings->keep_rest || settings->includes.count ||
        settings->excludes.count || settings->renames.count)
        return fail_usage(
            session->error,
            "run-op: --stack, --include, --exclude, --keep-rest and --rename go with --each");
    struct node **nodes = ARENA_NEW(&session->arena, struct node *, request.operands.count);
    struct bindings outcome;
    TRY_ALLOC(nodes, session->error);
    for (int i = 0; i < request.operands.count; i++) {
        nodes[i] = source_of_operand(session, request.operands.items[i]);
        TRY_NODE(session, nodes[i]);
    }
    TRY(request.formula.apply(session, &request.formula, nodes, &outcome));
    return collect_and_save(session, outcome);
}

static tnsr_status settle(struct settings *settings, const void *own, tnsr_error *error)
{
    const struct flags *flags = own;
    /* Shards of one output must have read the same. */
    if (flags->from_file)
        settings->options_digest = hash_text(settings->options_digest, flags->from_file);
    return flags->list ? TNSR_OK : settings_choose_device(settings, error);
}

/* The command has three forms, each with options of its own: --list, --shader, and a function or
 * an expression. */
static tnsr_status run(struct session *session, const void *own, struct words arguments)
{
    const struct flags *flags = own;
    const struct shader_flags *shader = &flags->shader;
    if (flags->list) {
        list_functions();
        return TNSR_OK;
    }

    if (flags->expression && flags->from_file)
        return fail_usage(session->error,
                          "run-op: give the expression by -e or by -f, and not both");
    const bool has_expression = flags->expression || flags->from_file;
    if (shader->path && (has_expression || flags->each || session->settings->shard.count ||
                         session->settings->joint.count || session->settings->explain))
        return fail_usage(session->error,
                          "--shader cannot be given with -e, --each, --shard or --explain");
    if (shader->path)
        return run_shader(session, shader, arguments);
    if (shader->out_spec || shader->groups.is_given || shader->push || shader->repeats.is_given ||
        shader->constants.count)
        return fail_usage(
            session->error,
            "run-op: --out-spec, --groups, --push, --spec and --repeat go with --shader");
    if (!has_expression && arguments.count == 0)
        return with_hint(
            fail_usage(session->error, "run-op: give a function's name, or an expression after -e"),
            session->error, "tnsr run-op --list shows the functions");
    return evaluate(session, flags, arguments);
}

static const struct option options[] = {
    {.name = "--expr",
     .value = "EXPR",
     FLAG(expression),
     .short_name = "-e",
     .help = "an expression over the named operands"},
    {.name = "--file",
     .value = "FILE",
     FLAG(from_file),
     .parse = read_expression,
     .short_name = "-f",
     .help = "read the expression from this file"},
    {.name = "--axis",
     .value = "A[,A]",
     FLAG(axis),
     .group = "A function's arguments",
     .help = "the function's axes, by number or name"},
    {.name = "--keepdims", FLAG(keepdims), .help = "keep reduced axes, with extent 1"},
    {.name = "--ddof",
     .value = "N",
     FLAG(ddof),
     .help = "var and std divide by the count minus this"},
    {.name = "--by",
     .value = "KEYS",
     FLAG(by),
     .help = "reduce each group: by time.month, or by a REF of labels"},
    {.name = "--every",
     .value = "PERIOD",
     FLAG(every),
     .help = "reduce each year, season, month, day, hour, 6h or 5d"},
    {.name = "--each",
     FLAG(each),
     .group = "Options",
     .help = "compute it for every tensor of the containers"},
    {.name = "--stack", FLAG(stack), .help = "with --each: stack the results into one tensor"},
    {.name = "--list", FLAG(list), .help = "list the functions"},
    {.name = "--shader",
     .value = "K.spv",
     FLAG(shader.path),
     .group = "Shaders",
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
             "run-op --each -e EXPR NAME=CONTAINER... [-o REF]\n"
             "run-op --shader K.spv REF... --out-spec SPEC [-o REF]",
    .usual = "--expr --axis --by --each --list --output --dtype --device",
    .examples = "tnsr run-op mean x.npy --axis 0 -o mean.npy\n"
                "tnsr run-op -e 'relu(x @ w + b)' x=x.npy w=m.h5:/w b=m.h5:/b -o out.h5:/y\n"
                "tnsr run-op --each -e '0.7*a + 0.3*b' a=base/ b=tuned/ -o merged/",
    .most = -1,
    .options = options,
    .flags_size = sizeof(struct flags),
    .shared = {random_options, choosing_options, device_options, shard_options, writing_options,
               reading_options},
    .settle = settle,
    .run = run,
};
