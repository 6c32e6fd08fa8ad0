/* tnsr create: each kind is a formula over an index or random numbers. */
#include <math.h>
#include <stdlib.h>

#include "command.h"
#include "expr/calls/apply.h"
#include "expr/parse.h"
#include "expr/views.h"
#include "tensor/scalar.h"

struct flags {
    struct given_shape shape;
};

struct request {
    struct session *session;
    struct graph *graph;
    struct node *args[3];
    long double numbers[3];
    int count;
    struct shape shape;
};

static struct node *drawn(const struct request *r, struct draw draw)
{
    draw.seed = r->graph->random.seed;
    return r->graph->stager->draw(r->graph, draw, &r->shape);
}

static struct node *formula(const struct request *r, const char *text, struct node *x,
                            struct node *a, struct node *b, struct node *c)
{
    const struct binding bindings[] = {{"x", x}, {"a", a}, {"b", b}, {"c", c}};
    return parse_formula(r->graph, text, bindings, COUNT_OF(bindings));
}

static struct node *make_zeros(const struct request *r)
{
    return view_zeros(r->graph, r->session->settings->dtype.value, &r->shape);
}

static struct node *make_full(const struct request *r)
{
    return view_broadcast(r->graph, r->count ? r->args[0] : graph_integer(r->graph, 1), &r->shape);
}

static struct node *make_values(const struct request *r)
{
    return r->args[0];
}

/* By the function of the same name. The arguments from `first_count` on may be written as 1e6. */
static struct node *call(const struct request *r, const char *name, int first_count)
{
    struct argument arguments[3];
    for (int i = 0; i < r->count; i++)
        arguments[i] =
            (struct argument){NULL, i >= first_count && r->numbers[i] == floorl(r->numbers[i])
                                        ? graph_integer(r->graph, r->numbers[i])
                                        : r->args[i]};
    struct node *made = apply_function(r->graph, name, arguments, r->count);
    if (!made)
        error_prefix(r->graph->error, "create");
    return made;
}

static struct node *make_arange(const struct request *r)
{
    return call(r, "arange", r->count);
}

static struct node *make_linspace(const struct request *r)
{
    return call(r, "linspace", 2);
}

static struct node *make_eye(const struct request *r)
{
    return call(r, "eye", 0);
}

static struct node *make_uniform(const struct request *r)
{
    const long double low = r->count ? r->numbers[0] : 0, high = r->count ? r->numbers[1] : 1;
    const tnsr_dtype dtype = dtype_part(r->session->settings->dtype.value);
    if (!(low <= high))
        return graph_fail(r->graph, "create uniform: LO must not be above HI");
    /* Rounding to the dtype must not reach HI, which is excluded. */
    const bool rounds = dtype_is_float(dtype) && low < high && high <= dtype_table[dtype].max;
    return formula(
        r, "minimum(a + x * b, c)", drawn(r, (struct draw){0}), graph_float(r->graph, (double)low),
        graph_float(r->graph, (double)(high - low)),
        graph_float(r->graph, (double)(rounds ? fmaxl(low, scalar_below(dtype, high)) : high)));
}

/* The Box-Muller transform. */
static struct node *make_normal(const struct request *r)
{
    if (r->count && r->numbers[1] < 0)
        return graph_fail(r->graph, "create normal: SD cannot be negative");
    return formula(r, "sqrt(-2 * log(1 - x)) * cos(2 * pi * c) * b + a", drawn(r, (struct draw){0}),
                   graph_float(r->graph, r->count ? (double)r->numbers[0] : 0),
                   graph_float(r->graph, r->count ? (double)r->numbers[1] : 1),
                   drawn(r, (struct draw){.stream = 1}));
}

static struct node *make_randint(const struct request *r)
{
    const long double low = r->numbers[0], high = r->numbers[1] - 1;
    if (low != floorl(low) || high != floorl(high) || low > high || low < INT64_MIN ||
        high > (low < 0 ? INT64_MAX : UINT64_MAX))
        return graph_fail(r->graph,
                          "create randint: LO and HI must be 64-bit integers, with LO below HI");
    struct node *offsets =
        drawn(r, (struct draw){.is_integer = true, .span = (uint64_t)(high - low)});
    if (offsets && low < 0)
        node_set_type(offsets, offsets->store->dtype = TNSR_I64);
    return formula(r, "x + a", offsets, graph_integer(r->graph, low), offsets, offsets);
}

static const struct kind {
    const char *name, *usage;
    unsigned counts; /* a bit for each number of arguments that it takes */
    bool needs_shape, takes_lists;
    struct node *(*make)(const struct request *);
} kinds[] = {
    {"zeros", "", .counts = 1, .needs_shape = true, .make = make_zeros},
    {"ones", "", .counts = 1, .needs_shape = true, .make = make_full},
    {"full", " V", .counts = 2, .needs_shape = true, .takes_lists = true, .make = make_full},
    {"arange", " [START] STOP [STEP]", .counts = 2 | 4 | 8, .make = make_arange},
    {"linspace", " A B N", .counts = 8, .make = make_linspace},
    {"eye", " N [M]", .counts = 2 | 4, .make = make_eye},
    {"uniform", " [LO HI]", .counts = 1 | 4, .needs_shape = true, .make = make_uniform},
    {"normal", " [MEAN SD]", .counts = 1 | 4, .needs_shape = true, .make = make_normal},
    {"randint", " LO HI", .counts = 4, .needs_shape = true, .make = make_randint},
    {"values", " '[[1,2],[3,4]]'", .counts = 2, .takes_lists = true, .make = make_values},
};

static tnsr_status read_arguments(struct request *r, const struct kind *kind,
                                  const struct words *arguments)
{
    tnsr_error *error = r->graph->error;
    r->count = arguments->count - 1;
    if (r->count > 3 || !(kind->counts >> r->count & 1))
        return fail_usage(error, "create %s: the form is: create %s%s%s", kind->name, kind->name,
                          kind->usage, kind->needs_shape ? " --shape S" : "");
    for (int i = 0; i < r->count; i++) {
        const struct node *node = r->args[i] =
            parse_expression(r->graph, arguments->items[i + 1], NULL, 0);
        TRY_NODE(r->session, node);
        if (kind->takes_lists)
            continue;
        const bool is_real =
            node->kind == NODE_CONSTANT && node->rank == 0 && !dtype_is_complex(node->stored_type);
        r->numbers[i] = is_real ? scalar_get(node->stored_type, node->data, 0) : NAN;
        if (!isfinite(r->numbers[i]))
            return fail_usage(error, "create %s: '%s' is not a finite number", kind->name,
                              arguments->items[i + 1]);
    }
    return TNSR_OK;
}

static tnsr_status settle(struct settings *settings, const void *own, tnsr_error *error)
{
    (void)own;
    (void)error;
    settings->dtype_is_default = !settings->dtype.is_given;
    if (settings->dtype_is_default)
        settings->dtype = (struct given_dtype){
            true, strcmp(settings->arguments.items[0], "randint") == 0 ? TNSR_I64 : TNSR_F32};
    return TNSR_OK;
}

static tnsr_status run(struct session *session, const void *own, struct words arguments)
{
    const struct flags *flags = own;
    tnsr_error *error = session->error;
    const char *names[COUNT_OF(kinds) + 1] = {0};
    struct request request = {
        .session = session, .graph = &session->graph, .shape = flags->shape.value};
    int index;
    for (int i = 0; i < COUNT_OF(kinds); i++)
        names[i] = kinds[i].name;
    if (text_choose("create", arguments.items[0], names, &index, error) != TNSR_OK) {
        if (text_find_word("rand randn random", ' ', arguments.items[0]) >= 0)
            error_hint(error,
                       "random numbers are uniform or normal: tnsr create normal --shape 3,4");
        return TNSR_ERROR_USAGE;
    }
    const struct kind *kind = &kinds[index];
    const bool has_default_dtype = session->settings->dtype_is_default;
    TRY(read_arguments(&request, kind, &arguments));
    if (kind->needs_shape && !flags->shape.is_given)
        return with_hint(fail_usage(error, "create %s: --shape is needed", kind->name), error,
                         "as in --shape 2,3; a scalar is --shape ''");
    if (kind->needs_shape)
        TRY(shape_check(&request.shape, TNSR_ERROR_USAGE, error));
    struct node *node = kind->make(&request);
    if (flags->shape.is_given && !kind->needs_shape)
        node = view_reshape(&session->graph, node, &request.shape);
    struct result result = result_of_node(node);
    result.unrounded = has_default_dtype ? node : NULL;
    if (has_default_dtype && !settings_patch(session->settings)) {
        result.node = result_in_default_dtype(session, node);
        TRY_NODE(session, result.node);
    }
    return save_result(session, result);
}

static const struct option options[] = {
    {.name = "--shape",
     .value = "SHAPE",
     FLAG(shape),
     .parse = option_shape,
     .help = "such as 2,3 or 2x3; '' is a scalar"},
    {0},
};

const struct command command_create = {
    .name = "create",
    .summary = "make a tensor",
    .usage = "create KIND [ARGUMENT]... [--shape SHAPE] [-o REF]\n"
             "create zeros | ones | full V | eye N [M] | values LIST\n"
             "create arange [START] STOP [STEP] | linspace A B N\n"
             "create uniform [LO HI] | normal [MEAN SD] | randint LO HI",
    .usual = "--shape --seed --output --dtype",
    .examples = "tnsr create normal --shape 512,256 --seed 1 -o x.npy\n"
                "tnsr create values '[[1,2],[3,4]]' --dtype u8 -o m.h5:/small",
    .fewest = 1,
    .most = -1,
    .options = options,
    .flags_size = sizeof(struct flags),
    .shared = {random_options, shard_options, writing_options, reading_options},
    .settle = settle,
    .run = run,
};
