/* --each: describes the formula's result for every pair, and saves them apart or stacked. */
#include "jobs/each.h"

#include <string.h>

#include "base/sizes.h"
#include "base/text.h"
#include "expr/axes/align.h"
#include "expr/cast.h"
#include "expr/views.h"
#include "input/coordinate_match.h"
#include "input/matching.h"
#include "input/models/model.h"
#include "input/pairing.h"
#include "input/series/series.h"
#include "input/walk.h"
#include "output/collect.h"
#include "output/description.h"
#include "output/small_results.h"
#include "output/update/inherit.h"
#include "output/weights.h"
#include "session/run.h"

enum { MOST_NAMED = 6 };

struct each {
    const struct formula *formula;
    struct pairing pairing;
    struct node *
        *piped; /* for each operand that is the same each time, but can be read only once */
    struct results results;
    struct selection *rest;
    const struct pair *present;
    bool has_floats;
    int floated_count; /* the lead's integers whose results are floats */
    char floated[600];
};

struct row_builder {
    struct builder builder;
    const struct each *each;
    const struct pair *pair;
    int unchanged; /* the result that is the lead's integers as they are, or -1 */
};

static tnsr_status apply_to_pair(struct session *session, const struct each *each,
                                 const struct pair *pair, struct node **lead,
                                 struct bindings *outcome)
{
    const struct pairing *p = &each->pairing;
    struct node **nodes = ARENA_NEW(session->graph.arena, struct node *, p->operand_count);
    TRY_ALLOC(nodes, session->error);
    for (int i = 0; i < p->operand_count; i++) {
        if (each->piped[i])
            nodes[i] = each->piped[i];
        else if (pair->entries[i])
            nodes[i] = source_node(
                session, (struct tensor_ref){p->operands[i].tensor.selection, pair->entries[i]});
        else
            nodes[i] = source_of_operand(session, p->operands[i].text);
        TRY_NODE(session, nodes[i]);
    }
    *lead = nodes[p->lead - p->operands];
    session->graph.random.tensor =
        name_without_slash(pair->seed_name ? pair->seed_name : pair->name);
    const tnsr_status status = each->formula->apply(session, each->formula, nodes, outcome);
    session->graph.random.tensor = NULL;
    if (status != TNSR_OK)
        error_prefix(session->error, pair->name);
    return status;
}

/* What one model has of a tensor. A pattern of checkpoints has a row for each. */
static struct node *of_one_model(struct session *session, const struct operand *operand,
                                 struct node *node)
{
    return operand->tensor.selection->series && node->rank > 0
               ? view_slice(&session->graph, node, &(struct slice_item){SLICE_INDEX}, 1)
               : node;
}

static tnsr_status build_row(struct session *session, const struct builder *builder,
                             struct node **nodes)
{
    const struct row_builder *row = (const struct row_builder *)builder;
    struct bindings outcome;
    struct node *lead;
    TRY(apply_to_pair(session, row->each, row->pair, &lead, &outcome));
    for (int i = 0; i < outcome.count; i++)
        nodes[i] = i == row->unchanged ? of_one_model(session, row->each->pairing.lead, lead)
                                       : outcome.items[i].node;
    return TNSR_OK;
}

static bool stands_for_lead(const struct binding *item)
{
    return !item->name || strcmp(item->name, "{}") == 0;
}

/* And has its shape. */
static bool replaces_lead(const struct binding *item, const struct node *lead)
{
    return stands_for_lead(item) && shape_equal(SHAPE_OF(item->node), SHAPE_OF(lead));
}

/* Whether the node only pads, joins or slices the lead. `*visits` bounds the search. */
static bool only_moves(const struct node *node, const struct node *lead, int *visits)
{
    const bool moves = node->kind == NODE_VIEW || node->kind == NODE_RESHAPE ||
                       node->kind == NODE_GATHER ||
                       (node->kind == NODE_MAP && node->op == OP_CONVERT);
    const int count = node->kind == NODE_CONCAT ? node->arg_count : moves;
    bool does = node == lead || (node->label && node->label == lead->label);
    for (int i = 0; !does && i < count && --*visits > 0; i++)
        does = only_moves(node->args[i], lead, visits);
    return does;
}

/* A checkpoint in bf16 stays so, though an f32 adapter is added to it, or f32 rows. */
static struct given_dtype inherited_dtype(const struct binding *item, const struct node *lead)
{
    const bool follows =
        replaces_lead(item, lead) || (stands_for_lead(item) && dtype_bits(lead->dtype) == 16 &&
                                      only_moves(item->node, lead, &(int){1000}));
    return (struct given_dtype){follows && !item->node->is_cast &&
                                    dtype_is_float(item->node->dtype) &&
                                    dtype_is_plain_weight(lead->dtype),
                                lead->dtype};
}

/* A pattern of checkpoints leads as its first folder would. */
static bool is_led_by_models(const struct each *each)
{
    const struct selection *lead = each->pairing.lead->tensor.selection;
    return lead->series && lead->series->stacks && selection_checkpoint(lead);
}

static tnsr_status name_result(struct session *session, const struct each *each, const char *key,
                               const char **name)
{
    const char *own = walk_relative_name(each->pairing.lead->tensor.selection, each->present->name);
    if (!key)
        *name = own;
    else if (strstr(key, "{}"))
        *name = pattern_fill(&session->arena, key, own);
    else
        *name = arena_printf(&session->arena, "%s.%s", own, key);
    TRY_ALLOC(*name, session->error);
    return name_filter_rename(session->name_filter, &session->arena, name, session->error);
}

static tnsr_status add_result(struct session *session, struct each *each,
                              const struct builder *builder, const struct binding *item,
                              const struct node *lead)
{
    const struct tensor_ref input = {each->pairing.lead->tensor.selection, each->present->lead};
    const bool replaces = replaces_lead(item, lead);
    struct result *result;
    TRY(collect_result(session, &each->results, &result));
    if (replaces) {
        TRY(source_describe(session, input, lead, &result->entry));
        result->entry.attributes.count = 0;
        result->entry.decoding.default_fill = result->entry.storage.absent_value = NULL;
        result->entry.decoding.is_prefilled = false;
        result->input = input;
    }
    result->builder = builder;
    result->is_computed = true;
    result->described_by = input;
    result->is_cast = item->node->is_cast;
    result->dtype = inherited_dtype(item, lead);
    TRY(name_result(session, each, item->name, &result->entry.name));
    if (collect_describe(session, result, item->node, true) != TNSR_OK) {
        error_prefix(session->error, each->present->name);
        return session_failure(session);
    }
    TRY((replaces && each->rest ? inherit_attributes : inherit_companions)(session, result, input));
    if (replaces)
        collect_origin(&each->results, result, input);
    if (replaces && dtype_is_integer(lead->dtype) && dtype_is_float(result->entry.dtype) &&
        each->floated_count++ <= MOST_NAMED)
        text_append(each->floated, sizeof each->floated, "%s%s",
                    each->floated_count > 1 ? ", " : "",
                    each->floated_count > MOST_NAMED ? "..." : each->present->name);
    return TNSR_OK;
}

static int64_t input_bytes(const struct each *each, const struct pair *pair)
{
    int64_t bytes = 0;
    for (int i = 0; i < each->pairing.operand_count; i++)
        if (pair->entries[i])
            bytes = min64(bytes + ELEMENT_COUNT(&pair->entries[i]->shape) *
                                      dtype_size(pair->entries[i]->dtype),
                          SHAPE_MAX_COUNT);
    return bytes;
}

/* Whether a model's integers, such as positions or a count of steps, would become floats though no
 * float takes part. */
static bool floats_integers(struct session *session, const struct each *each,
                            const struct binding *item, struct node *lead)
{
    const struct pairing *p = &each->pairing;
    const struct tensor_ref tensor = {p->lead->tensor.selection, each->present->lead};
    bool does = each->has_floats && weights_go_to_model(session, tensor) &&
                dtype_is_float(item->node->dtype) && !item->node->is_cast;
    for (int i = 0; i < p->operand_count; i++)
        does &= !each->present->entries[i] || dtype_is_integer(each->present->entries[i]->dtype);
    return does && (lead = of_one_model(session, p->lead, lead)) && replaces_lead(item, lead);
}

/* They stay as they are if two or more models have them, and all agree. */
static tnsr_status check_integers(struct session *session, void *context)
{
    const struct each *each = context;
    const struct pairing *p = &each->pairing;
    struct node *first = NULL;
    int64_t models = 0;
    bool agree = true;
    for (int i = 0; i < p->operand_count && agree; i++) {
        if (!p->operands[i].is_paired)
            continue;
        struct node *all = source_node(session, (struct tensor_ref){p->operands[i].tensor.selection,
                                                                    each->present->entries[i]}),
                    *one;
        TRY_NODE(session, all);
        one = of_one_model(session, &p->operands[i], all);
        TRY_NODE(session, one);
        models += one == all ? 1 : all->dims[0];
        first = first ? first : one;
        agree = shape_equal(SHAPE_OF(one), SHAPE_OF(first));
        if (!agree || all == first)
            continue;
        one = view_broadcast(&session->graph, first, SHAPE_OF(all));
        TRY_NODE(session, one);
        TRY(coordinate_values_agree(session, all, one, false, &agree));
    }
    if (agree && models > 1)
        return TNSR_OK;
    return with_hint(
        fail_data(session->error, "%s: its integers would become floats%s", each->present->name,
                  agree ? "" : ", and the models differ in them"),
        session->error,
        "--exclude '%s' --keep-rest keeps the first model's; a cast, as in f32(...), makes floats",
        name_without_slash(each->present->name));
}

static tnsr_status describe_row(struct session *session, void *context)
{
    struct each *each = context;
    const struct pair *pair = each->present;
    struct row_builder *row = ARENA_NEW(&session->arena, struct row_builder, 1);
    struct bindings outcome;
    struct node *lead;
    TRY_ALLOC(row, session->error);
    TRY(apply_to_pair(session, each, pair, &lead, &outcome));
    *row = (struct row_builder){{build_row, outcome.count}, each, pair, -1};
    row->builder.input_bytes = input_bytes(each, pair);
    for (int i = 0; i < outcome.count; i++) {
        if (floats_integers(session, each, &outcome.items[i], lead)) {
            TRY(session_evaluate_now(session, check_integers, each));
            TRY_NODE(session, outcome.items[row->unchanged = i].node =
                                  of_one_model(session, each->pairing.lead, lead));
        }
        struct node *own = is_led_by_models(each) && outcome.items[i].node->rank < lead->rank
                               ? of_one_model(session, each->pairing.lead, lead)
                               : lead;
        TRY_NODE(session, own);
        TRY(add_result(session, each, &row->builder, &outcome.items[i], own));
    }
    return TNSR_OK;
}

/* An entry with aliases is one pair for each of its names. It stays one if none is computed. */
static tnsr_status describe_rest(struct session *session, void *context)
{
    struct each *each = context;
    const struct pair *pair = each->present, *first = pair;
    const int before = each->results.count;
    bool is_split = false;
    while (first > each->pairing.pairs && first[-1].lead == pair->lead)
        first--;
    for (int i = 0; i <= pair->lead->alias_count; i++)
        is_split |= first[i].entries != NULL;
    if (is_split || pair == first)
        TRY(collect_rest(session, &each->results, (struct tensor_ref){each->rest, pair->lead},
                         NULL));
    if (!is_split || each->results.count == before)
        return TNSR_OK;
    each->results.items[before]->entry.alias_count = 0;
    return name_result(session, each, NULL, &each->results.items[before]->entry.name);
}

/* Where a shape depends on the data, as a mask's does, the description has to read it. */
static tnsr_status describe_present(struct session *session, struct each *each)
{
    if (!each->present->entries)
        return each->rest ? session_describe(session, describe_rest, each) : TNSR_OK;
    const tnsr_status status = session_describe(session, describe_row, each);
    if (status != STATUS_NEEDS_DATA)
        return status;
    session->error->status = TNSR_OK;
    return session_scope(session, describe_row, each);
}

static tnsr_status save_apart(struct session *session, struct each *each)
{
    const struct pairing *p = &each->pairing;
    const struct selection *lead = p->lead->tensor.selection;
    if (session->settings->keep_rest)
        TRY(collect_open_rest(session, &each->results, lead, &each->rest));
    if (each->rest && is_led_by_models(each))
        each->rest->ref.slice = "[0]";
    TRY(target_follow_container(session, lead->file->format));
    for (const struct pair *pair = p->pairs; pair < p->pairs + p->count; pair++)
        each->has_floats |= entry_is_tensor(pair->lead) && dtype_is_float(pair->lead->dtype);
    for (each->present = p->pairs; each->present < p->pairs + p->count; each->present++)
        TRY(describe_present(session, each));
    if (each->has_floats && each->floated_count)
        notify(&session->notifier,
               "warning: integers became floats: %s; --exclude with --keep-rest leaves them as "
               "they are",
               each->floated);
    if (p->lead->pattern)
        TRY(weights_drop_scales(session, &each->results, p->lead->tensor.selection, each->rest));
    TRY(collect_groups(session, &each->results, lead, NULL));
    return save_results(session, &each->results);
}

/* A result with the first axis that it is stacked on. */
static struct node *as_part(struct session *session, const struct binding *item,
                            const struct node *lead)
{
    const struct given_dtype dtype = inherited_dtype(item, lead);
    return view_new_axis(&session->graph,
                         dtype.is_given && !session->settings->dtype.is_given
                             ? cast_to_dtype(&session->graph, item->node, dtype.value)
                             : item->node,
                         0);
}

struct stack {
    const struct each *each;
    const struct pair **pairs;
    int count;
    struct node first; /* only its dtypes and shape count */
    struct shape shape;
    bool is_even; /* they are small, single, and all alike, so they can be computed side by side */
};

/* NULL for a dictionary too. */
static struct node *build_part(struct session *session, const void *context, int64_t index)
{
    const struct stack *stack = context;
    struct bindings outcome;
    struct node *lead;
    if (apply_to_pair(session, stack->each, stack->pairs[index], &lead, &outcome) != TNSR_OK)
        return NULL;
    return outcome.items[0].name ? NULL : as_part(session, outcome.items, lead);
}

static tnsr_status compute_part(struct session *branch, const void *context, int64_t index,
                                void *memory)
{
    return engine_to_memory(branch, build_part(branch, context, index), memory);
}

static bool is_small(const struct session *session, int64_t input_bytes, int64_t result_bytes)
{
    return result_bytes > 0 &&
           max64(input_bytes, result_bytes) <= min64(4 * MIB, session_memory(session) / 64);
}

/* Whatever is amiss is reported when they are built together. */
static tnsr_status survey_part(struct session *session, void *context)
{
    struct stack *stack = context;
    const struct node *part = build_part(session, stack, stack->count - 1);
    if (part && stack->count == 1) {
        stack->shape = node_shape(part);
        stack->first = (struct node){.rank = part->rank,
                                     .dims = stack->shape.dims,
                                     .dtype = part->dtype,
                                     .stored_type = part->stored_type};
    }
    stack->is_even = part && !part->literal && part->dtype == stack->first.dtype &&
                     part->stored_type == stack->first.stored_type &&
                     shape_equal(SHAPE_OF(part), &stack->shape) &&
                     is_small(session, input_bytes(stack->each, stack->pairs[stack->count - 1]),
                              node_count(part) * dtype_size(part->stored_type));

    return session->error->status = TNSR_OK;
}

static tnsr_status survey_stack(struct session *session, struct stack *stack)
{
    const struct pairing *p = &stack->each->pairing;
    stack->pairs = ARENA_NEW(&session->arena, const struct pair *, p->count);
    TRY_ALLOC(stack->pairs, session->error);
    stack->is_even = small_results_are_possible(session);
    for (const struct pair *pair = p->pairs; pair < p->pairs + p->count && stack->is_even; pair++) {
        if (!pair->entries)
            continue;
        stack->pairs[stack->count++] = pair;
        TRY(session_describe(session, survey_part, stack));
    }
    return TNSR_OK;
}

static tnsr_status save_stacked(struct session *session, struct each *each)
{
    const struct pairing *p = &each->pairing;
    struct words names = {ARENA_NEW(&session->arena, const char *, p->count)};
    struct bindings outcome = {0};
    struct node **parts = NULL, *lead;
    struct stack stack = {each};
    TRY_ALLOC(names.items, session->error);
    TRY(survey_stack(session, &stack));
    if (stack.is_even) {
        const struct small_results small = {compute_part, &stack,
                                            stack.count,  stack.first.stored_type,
                                            stack.shape,  SMALL_PLAN_NANOSECONDS};
        struct node *all =
            graph_retype(&session->graph, small_results_node(session, &small), stack.first.dtype);
        TRY_NODE(session, all);
        return save_result(session, result_of_node(all));
    }
    for (const struct pair *pair = p->pairs; pair < p->pairs + p->count; pair++) {
        if (!pair->entries)
            continue;
        TRY(apply_to_pair(session, each, pair, &lead, &outcome));
        if (!parts) {
            parts = ARENA_NEW(&session->arena, struct node *, (int64_t)p->count * outcome.count);
            TRY_ALLOC(parts, session->error);
        }
        for (int i = 0; i < outcome.count; i++) {
            struct node *node = outcome.items[i].node, **column = parts + (int64_t)i * p->count;
            if (names.count && (node->rank != column[0]->rank - 1 ||
                                memcmp(node->dims, column[0]->dims + 1,
                                       (size_t)node->rank * sizeof *node->dims) != 0))
                return fail_usage(session->error, "--stack: %s gives shape %s, but %s gives %s",
                                  pair->name, SHAPE_TEXT(node), names.items[0],
                                  dims_format(column[0]->rank - 1, column[0]->dims + 1).text);
            column[names.count] = as_part(session, &outcome.items[i], lead);
            TRY_NODE(session, column[names.count]);
        }
        names.items[names.count++] = pair->name;
    }
    for (int i = 0; i < outcome.count; i++) {
        if (outcome.items[i].name && strstr(outcome.items[i].name, "{}"))
            return fail_usage(session->error,
                              "--stack: the key '%s' would name each tensor, but they become one",
                              outcome.items[i].name);
        TRY_NODE(session,
                 align_join(&session->graph, parts + (int64_t)i * p->count, names.count, 0, true));
        TRY(collect_cast_parts(session, names, parts + (int64_t)i * p->count));
        outcome.items[i].node =
            view_concat(&session->graph, names.count, parts + (int64_t)i * p->count, 0);
        TRY_NODE(session, outcome.items[i].node);
    }
    return collect_and_save(session, outcome);
}

tnsr_status each_save(struct session *session, struct words operands, const struct formula *formula,
                      bool stacks)
{
    struct each each = {.formula = formula,
                        .piped = ARENA_NEW(&session->arena, struct node *, operands.count),
                        .results = {.is_collection = true, .is_each = true}};

    bool has_any = false;
    TRY_ALLOC(each.piped, session->error);
    if (stacks && session->settings->keep_rest)
        return fail_usage(session->error, "run-op: give --stack or --keep-rest, not both");
    TRY(target_check(session));
    if (!stacks)
        collect_prepare(session);
    TRY(pairing_make(&each.pairing, session, operands));
    TRY(target_follow_folder(session, selection_checkpoint(each.pairing.lead->tensor.selection)));
    for (const struct pair *pair = each.pairing.pairs;
         pair < each.pairing.pairs + each.pairing.count; pair++)
        has_any |= pair->entries != NULL;
    if (!has_any)
        return fail_data(session->error, "--each: no tensor of %s is both chosen and paired",
                         each.pairing.lead->text);
    for (int i = 0; i < operands.count; i++) {
        const struct tensor_ref tensor = each.pairing.operands[i].tensor;
        if (tensor.entry && tensor.selection->file->is_stream) {
            each.piped[i] = engine_spool(session, source_node(session, tensor));
            TRY_NODE(session, each.piped[i]);
        }
    }
    return stacks ? save_stacked(session, &each) : save_apart(session, &each);
}
