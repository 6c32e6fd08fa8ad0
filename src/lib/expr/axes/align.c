/* Transposes and reorders operands so that axes of one name, and their coordinates, line up. */
#include "expr/axes/align.h"

#include <limits.h>

#include "base/sizes.h"
#include "expr/axes/axes.h"
#include "expr/axes/times.h"
#include "expr/calls/function.h"
#include "expr/indexing.h"
#include "expr/views.h"

#define BY_POSITION \
    "in run-op -e, x.values is x without names and coordinates, and goes by position"

static const char *name_of(const struct node *node, int axis)
{
    const char *name = axis_name(node, axis);
    return name && !axis_name_is_placeholder(name) ? name : NULL;
}

static int find_name(const struct node *node, const char *name)
{
    for (int i = 0; name && i < node->rank; i++)
        if (name_of(node, i) && strcmp(name_of(node, i), name) == 0)
            return i;
    return -1;
}

static bool has_names(const struct node *node)
{
    for (int i = 0; i < node->rank; i++)
        if (name_of(node, i))
            return true;
    return false;
}

static bool repeats_a_name(const struct node *node)
{
    for (int i = 0; i < node->rank; i++)
        if (name_of(node, i) && find_name(node, name_of(node, i)) != i)
            return true;
    return false;
}

static bool share_name(const struct node *a, int i, const struct node *b, int k)
{
    return name_of(a, i) && name_of(b, k) && strcmp(name_of(a, i), name_of(b, k)) == 0;
}

static const char *label_of(const struct node *node, const char *otherwise)
{
    return node->quantity ? node->quantity->label : otherwise;
}

/* A reversal is a view, which costs nothing. */
struct node *align_reorder(struct graph *graph, struct node *node, int axis,
                           const int64_t *positions)
{
    const int64_t extent = node->dims[axis];
    struct slice_item items[TNSR_MAX_RANK];
    for (int64_t i = 0; i < extent; i++)
        if (positions[i] != extent - 1 - i)
            return index_take(
                graph, node,
                graph_constant(graph, TNSR_I64, &(struct shape){1, {extent}}, positions), axis);
    for (int i = 0; i <= axis; i++)
        items[i] = (struct slice_item){SLICE_RANGE, .step = i == axis ? -1 : 1};
    return view_slice(graph, node, items, axis + 1);
}

static bool fail_coordinates(struct graph *graph, const struct node *first,
                             const struct node *later, const char *name)
{
    error_set(graph->error, TNSR_ERROR_DATA,
              "the axis '%s' has another coordinate in %s than in %s", name,
              label_of(later, "one operand"), label_of(first, "the other"));
    error_hint(graph->error,
               "take the same values of both, as in [%s=A..B]; or give --drop %s to go by position",
               name, name);
    error_hint(graph->error, BY_POSITION);
    return false;
}

bool align_axis(struct graph *graph, const struct node *first, int at, struct node **later,
                int index)
{
    if (!name_of(first, at) || !name_of(*later, index) || first->dims[at] == 1 ||
        (*later)->dims[index] == 1)
        return true;
    const struct axis *a = &first->axes[at], *b = &(*later)->axes[index];
    const bool has_same_name = strcmp(a->name, b->name) == 0;
    struct coordinate_match match = {MATCH_UNKNOWN};
    /* Slices of one source are meant to be shifted against each other. */
    if (a->coordinate.scale && b->coordinate.scale &&
        !(has_same_name && a->coordinate.scale->source == b->coordinate.scale->source) &&
        !graph->coordinates->match(graph, a, b, &match))
        return false;
    if (!has_same_name && match.kind != MATCH_EQUAL) {
        (void)graph_fail(graph, "the axis '%s' would meet the axis '%s'", a->name, b->name);
        error_hint(graph->error, BY_POSITION "; tnsr reshape --axes gives other names");
        return false;
    }
    if (match.kind == MATCH_NONE)
        return fail_coordinates(graph, first, *later, a->name);
    if (match.kind != MATCH_EQUAL && match.kind != MATCH_PERMUTED)
        return true;

    struct axis *axes;
    const struct axis_origin origin = b->origin;
    if (match.kind == MATCH_PERMUTED)
        *later = align_reorder(graph, *later, index, match.positions);
    *later = axes_editable(graph, *later, &axes);
    if (!*later)
        return false;
    axes[index].name = a->name;
    axes[index].coordinate = a->coordinate;
    axes[index].has_lost_coordinate = false;
    axes[index].origin = (struct axis_origin){origin.source,
                                              a->origin.start,
                                              a->origin.step,
                                              origin.axis,
                                              match.kind == MATCH_PERMUTED,
                                              .variable = origin.variable};
    return true;
}

/* m + m.T is written for its positions. */
static bool is_own_transposition(const struct node *lead, const struct node *other)
{
    bool is_turned = false;
    for (int i = 0; lead->rank == other->rank && i < other->rank; i++) {
        const int at = find_name(lead, name_of(other, i));
        if (at < 0 || lead->axes[at].origin.source != other->axes[i].origin.source)
            return false;
        is_turned |= at != i;
    }
    return is_turned;
}

static bool stays_by_position(const struct node *lead, const struct node *other)
{
    return repeats_a_name(lead) || repeats_a_name(other) || is_own_transposition(lead, other);
}

/* Gives `other` the lead's order of axes, if the lead has all its names. */
static struct node *arrange(struct graph *graph, const struct node *lead, struct node *other)
{
    struct shape from = {other->rank}, to = {other->rank};
    bool moves = false;
    for (int i = 0; i < other->rank; i++) {
        const int facing = lead->rank - other->rank + i;
        from.dims[i] = facing;
        to.dims[i] = find_name(lead, name_of(other, i));
        /* In x[:, None] - x, the new axis was made for it. */
        if (to.dims[i] < 0 || (!axis_name(lead, facing) && lead->dims[facing] == 1))
            return other;
        moves |= to.dims[i] != facing;
    }
    while (moves && other && other->rank < lead->rank)
        other = view_new_axis(graph, other, 0);
    return moves ? view_move_axes(graph, other, &from, &to) : other;
}

/* Lines up the axis that lies `back` from the end of each. Where the operands are `positional`,
 * different names may meet. */
static bool align_from_end(struct graph *graph, struct node **operands, int count, int back,
                           bool is_positional)
{
    const struct node *first = NULL;
    for (int i = 0; i < count; i++) {
        const int axis = operands[i]->rank - back;
        if (axis < 0 || !name_of(operands[i], axis) || operands[i]->dims[axis] == 1)
            continue;
        if (first && (!is_positional || share_name(first, first->rank - back, operands[i], axis)) &&
            !align_axis(graph, first, first->rank - back, &operands[i], axis))
            return false;
        if (!first || !first->axes[first->rank - back].coordinate.scale)
            first = operands[i];
    }
    return true;
}

/* `joined` is the axis, counted from the end, that need not line up; or 0. */
static bool align_operands(struct graph *graph, struct node **operands, int count, int joined)
{
    const struct node *lead = NULL;
    bool is_positional = false;
    for (int i = 0; i < count; i++)
        if (has_names(operands[i]) && (!lead || operands[i]->rank > lead->rank))
            lead = operands[i];
    for (int i = 0; lead && i < count; i++) {
        if (operands[i] == lead || !has_names(operands[i]))
            continue;
        if (stays_by_position(lead, operands[i]))
            is_positional = true;
        else
            operands[i] = arrange(graph, lead, operands[i]);
        if (!operands[i])
            return false;
    }
    for (int back = 1; lead && back <= lead->rank; back++)
        if (back != joined && !align_from_end(graph, operands, count, back, is_positional))
            return false;
    return true;
}

bool align_finds_other_order(struct graph *graph, struct node *first, struct node **later,
                             bool *finds)
{
    *finds = false;
    if (first->rank != (*later)->rank || stays_by_position(first, *later))
        return true;
    struct node *turned = arrange(graph, first, *later);
    for (int i = 0; turned && i < first->rank; i++) {
        struct coordinate_match match = {MATCH_UNKNOWN};
        if (!share_name(first, i, turned, i))
            continue;
        const struct scale *a = first->axes[i].coordinate.scale,
                           *b = turned->axes[i].coordinate.scale;
        if (a && b && a->source != b->source &&
            !graph->coordinates->match(graph, &first->axes[i], &turned->axes[i], &match))
            return false;
        if (match.kind == MATCH_PERMUTED)
            turned = align_reorder(graph, turned, i, match.positions);
    }
    *finds = turned != *later;
    return (*later = turned) != NULL;
}

static bool check_lone_column(struct graph *graph, const struct node *column,
                              const struct node *vector)
{
    if (column->rank != 2 || !column->axes || !column->axes[1].lone_column_of ||
        column->dims[1] != 1 || vector->rank != 1 || vector->dims[0] != column->dims[0] ||
        vector->dims[0] < 2)
        return true;
    const char *path = column->axes[1].lone_column_of;
    (void)graph_fail(
        graph, "%s: its one column has shape %s, and would broadcast with a vector to a square",
        path, SHAPE_TEXT(column));
    error_hint(graph->error, "'%s[:,0]' is a vector; in run-op -e, x.values broadcasts", path);
    return false;
}

bool align_elementwise(struct graph *graph, struct call *call)
{
    for (int i = 0; i < call->count * call->count; i++)
        if (!check_lone_column(graph, call->args[i / call->count], call->args[i % call->count]))
            return false;
    return align_operands(graph, call->args, call->count, 0);
}

bool align_indices(struct graph *graph, struct call *call)
{
    const int rank = call->args[0]->rank;
    if (node_is_none(call->args[2]) || call->args[1]->rank != rank)
        return true;
    const int axis = call_axis(graph, call, 2, rank);
    return axis >= 0 && align_operands(graph, call->args, 2, rank - axis);
}

bool align_weights(struct graph *graph, struct call *call)
{
    struct node *pair[] = {call->args[0], call->args[2]};
    bool goes_by_name = pair[1]->rank > 0 && !repeats_a_name(pair[0]);
    for (int i = 0; i < pair[1]->rank; i++)
        goes_by_name &= find_name(pair[0], name_of(pair[1], i)) >= 0;
    if ((goes_by_name || pair[0]->rank == pair[1]->rank ||
         pair[1]->rank != call->integers[1].rank) &&
        !align_operands(graph, pair, 2, 0))
        return false;
    while (goes_by_name && pair[1] && pair[1]->rank < pair[0]->rank)
        pair[1] = view_new_axis(graph, pair[1], 0);
    if (!pair[1])
        return false;
    if (pair[1]->rank < pair[0]->rank && pair[1]->rank == call->integers[1].rank) {
        if (!call_axis_list(graph, call, 1, pair[0]->rank))
            return false;
        for (int i = 0; i < pair[1]->rank; i++)
            if (!align_axis(graph, pair[0], (int)call->integers[1].dims[i], &pair[1], i))
                return false;
    }
    call->args[2] = pair[1];
    return true;
}

/* Those of two variables, or the values and weights that are counted. */
bool align_observations(struct graph *graph, struct call *call)
{
    const struct node *x = call->args[0];
    struct node **y = &call->args[1];
    if (node_is_none(*y) || x->rank == 0 || (*y)->rank == 0)
        return true;
    const bool are_columns = call->numbers[2] != 0;
    return align_axis(graph, x, are_columns ? x->rank - 1 : 0, y, are_columns ? (*y)->rank - 1 : 0);
}

/* A product says itself which axes meet, so only their coordinates can speak against it. */
static bool align_contracted(struct graph *graph, const struct node *first, int at,
                             struct node **later, int index)
{
    if (!name_of(first, at) || !name_of(*later, index) || !first->axes[at].coordinate.scale ||
        !(*later)->axes[index].coordinate.scale ||
        first->axes[at].origin.source == (*later)->axes[index].origin.source)
        return true;
    return align_axis(graph, first, at, later, index);
}

bool align_product(struct graph *graph, struct call *call)
{
    struct node **args = call->args;
    if (args[0]->rank == 0 || args[1]->rank == 0)
        return true;
    for (int back = 3; back <= min64(args[0]->rank, args[1]->rank); back++)
        if (!align_from_end(graph, args, 2, back, false))
            return false;
    return align_contracted(graph, args[0], args[0]->rank - 1, &args[1],
                            (int)max64(args[1]->rank - 2, 0));
}

/* The last axes of the first meet the first axes of the second. */
bool align_contraction(struct graph *graph, struct call *call)
{
    struct node **args = call->args;
    const int64_t count = call->integers[2].dims[0];
    for (int i = 0; count <= min64(args[0]->rank, args[1]->rank) && i < count; i++)
        if (!align_contracted(graph, args[0], args[0]->rank - (int)count + i, &args[1], i))
            return false;
    return true;
}

/* The observations of a fit. */
bool align_rows(struct graph *graph, struct call *call)
{
    struct node **args = call->args;
    return args[0]->rank == 0 || args[1]->rank == 0 ||
           align_contracted(graph, args[0], 0, &args[1], 0);
}

/* The equations of a system, and the stacks of both sides. */
bool align_system(struct graph *graph, struct call *call)
{
    struct node **args = call->args;
    for (int back = 3; back <= min64(args[0]->rank, args[1]->rank); back++)
        if (!align_from_end(graph, args, 2, back, false))
            return false;
    return args[0]->rank < 2 || args[1]->rank == 0 ||
           align_contracted(graph, args[0], args[0]->rank - 2, &args[1],
                            (int)max64(args[1]->rank - 2, 0));
}

/* A list of the call's own, as the given one may have a name and be used again. */
static struct node **own_items(struct graph *graph, struct node **list)
{
    struct node *copy = graph_alloc(graph, 1, sizeof *copy);
    struct node **items = graph_alloc(graph, (*list)->item_count, sizeof(struct node *));
    if (!copy || !items)
        return NULL;
    *copy = **list;
    for (int i = 0; i < copy->item_count; i++)
        items[i] = copy->items[i];
    *list = copy;
    return copy->items = items;
}

/* The letter of each axis in one operand's subscripts, or 0 under an ellipsis. What does not fit
 * the rank is left for einsum to complain of. */
static bool read_letters(const char *term, const char *end, int rank, char letters[TNSR_MAX_RANK])
{
    int count = 0, axis = 0;
    for (const char *at = term; at < end; at++)
        count += *at != ' ' && *at != '.';
    for (const char *at = term; at < end && count <= rank; at++) {
        if (*at != ' ' && *at != '.')
            letters[axis++] = *at;
        for (; *at == '.' && count < rank; count++)
            letters[axis++] = 0;
    }
    return axis == rank;
}

bool align_einsum(struct graph *graph, struct call *call)
{
    struct {
        const struct node *node;
        int axis;
    } first[UCHAR_MAX + 1] = {0};
    struct node **operands = own_items(graph, &call->args[1]);
    const char *term = call->args[0]->text;
    for (int i = 0; operands && i < call->args[1]->item_count; i++) {
        const char *end = term + strcspn(term, ",-");
        char letters[TNSR_MAX_RANK] = "";
        if (!read_letters(term, end, operands[i]->rank, letters))
            return true;
        for (int axis = 0; axis < operands[i]->rank; axis++) {
            const unsigned char letter = (unsigned char)letters[axis];
            if (!letter || !name_of(operands[i], axis))
                continue;
            if (!first[letter].node) {
                first[letter].node = operands[i];
                first[letter].axis = axis;
            } else if (!align_contracted(graph, first[letter].node, first[letter].axis,
                                         &operands[i], axis)) {
                return false;
            }
        }
        term = end + (*end == ',');
    }
    return operands != NULL;
}

struct node *align_to(struct graph *graph, const struct node *x, int axis, struct node *mask)
{
    if (!x->axes || !mask->axes || axis + mask->rank > x->rank)
        return mask;
    struct node part = {.rank = mask->rank,
                        .dims = x->dims + axis,
                        .axes = x->axes + axis,
                        .quantity = x->quantity};
    struct node *pair[] = {&part, mask};
    return align_operands(graph, pair, 2, 0) ? pair[1] : NULL;
}

struct node *align_with(struct graph *graph, struct node *x, struct node *other)
{
    struct node *pair[] = {x, other};
    return other->rank > x->rank || align_operands(graph, pair, 2, 0) ? pair[1] : NULL;
}

bool align_pair(struct graph *graph, struct call *call)
{
    const int pair = call->function->primitive;
    struct node **later = &call->args[pair % MAX_PARAMETERS];
    *later = align_with(graph, call->args[pair / MAX_PARAMETERS], *later);
    return *later != NULL;
}

tnsr_status align_check_units(const struct quantity *first, const struct quantity *later,
                              tnsr_error *error)
{
    struct time_units a, b;
    if (time_units_parse(first->units, first->calendar, &a) &&
        time_units_parse(later->units, later->calendar, &b)) {
        if (!calendars_agree(a.calendar, b.calendar))
            return fail_data(error, "%s: its calendar is %s, but that of %s is %s", later->label,
                             calendar_name(b.calendar), first->label, calendar_name(a.calendar));
        if (!first->is_encoded && !later->is_encoded)
            return TNSR_OK;
    }
    if (!first->units || !later->units || strcmp(first->units, later->units) == 0)
        return TNSR_OK;
    return with_hint(fail_data(error, "%s: its units are '%s', but those of %s are '%s'",
                               later->label, later->units, first->label, first->units),
                     error,
                     "convert them as they are joined, as in tnsr run-op -e 'concat([a, b + "
                     "273.15])'; b * 1 keeps the numbers");
}

static bool check_columns(struct graph *graph, const struct node *first, const struct node *later)
{
    const int last = first->rank - 1;
    for (int64_t i = 0; i < min64(first->dims[last], later->dims[last]); i++) {
        const char *wanted = axis_column(&first->axes[last], i),
                   *own = axis_column(&later->axes[last], i);
        if (!wanted || !own || strcmp(wanted, own) == 0)
            continue;
        error_set(graph->error, TNSR_ERROR_DATA, "%s: it has the column '%s' where %s has '%s'",
                  label_of(later, "one part"), own, label_of(first, "the first"), wanted);
        error_hint(graph->error, "name the columns in one order, as in FILE:a,b; in run-op -e, "
                                 "concat([a, b.values]) goes by position");
        return false;
    }
    return true;
}

/* Different variables side by side may measure different things. */
static bool must_share_units(const struct node *first, const struct node *later, int axis,
                             bool stacks)
{
    const bool is_one_variable = strcmp(first->quantity->name, later->quantity->name) == 0;
    if (stacks)
        return is_one_variable;
    const struct scale *scale = first->axes ? first->axes[axis].coordinate.scale : NULL;
    return axis == 0 || (scale && units_are_of_time(scale->units)) ||
           (name_of(first, axis) && (is_one_variable || strcmp(name_of(first, axis), "time") == 0));
}

/* Where all parts are times of one calendar, they get the first one's units. */
static bool rebase_parts(struct graph *graph, struct node **parts, int count)
{
    const struct quantity *first = parts[0] ? parts[0]->quantity : NULL;
    if (!first || !units_are_of_time(first->units))
        return true;
    struct time_units *units = graph_alloc(graph, count, sizeof *units);
    bool differ = false;
    for (int i = 0; units && i < count; i++) {
        const struct quantity *own = parts[i]->quantity;
        /* Numbers without units are taken to have the first's. */
        if (!own || !own->units)
            own = first;
        if (!time_units_parse(own->units, own->calendar, &units[i]) ||
            !calendars_agree(units[i].calendar, units->calendar) || own->is_encoded)
            return true;
        differ |= !time_units_equal(&units[i], units);
    }
    if (!units || !differ)
        return units != NULL;
    if (!times_rebase_all(graph, parts, units, count))
        return false;
    for (int i = 0; i < count; i++) {
        parts[i] = view_slice(graph, parts[i], NULL, 0);
        if (!parts[i])
            return false;
        parts[i]->quantity = first;
    }
    return true;
}

bool align_join(struct graph *graph, struct node **parts, int count, int axis, bool stacks)
{
    const int rank = parts[0]->rank;
    const struct node *measured = NULL, *headed = NULL;
    for (int i = 0; i < count; i++)
        if (parts[i]->rank != rank)
            return true; /* the join itself says so */
    for (int i = 0; i < count; i++) {
        const struct node *part = parts[i];
        if (part->quantity && part->quantity->units) {
            if (measured && must_share_units(measured, part, axis, stacks) &&
                align_check_units(measured->quantity, part->quantity, graph->error) != TNSR_OK)
                return false;
            measured = measured ? measured : part;
        }
        if (!stacks && axis < rank - 1 && part->axes && part->axes[rank - 1].origin.columns) {
            if (headed && !check_columns(graph, headed, part))
                return false;
            headed = headed ? headed : part;
        }
    }
    int timed = 0;
    while (timed < count - 1 && parts[timed] != measured)
        timed++;
    return rebase_parts(graph, parts + timed, count - timed) &&
           align_operands(graph, parts, count, stacks ? 0 : rank - axis);
}

bool align_concatenation(struct graph *graph, struct call *call)
{
    if (node_is_none(call->args[1]))
        return true;
    struct node **parts = own_items(graph, &call->args[0]);
    const int axis = parts ? call_axis(graph, call, 1, parts[0]->rank) : -1;
    return axis >= 0 && align_join(graph, parts, call->args[0]->item_count, axis, false);
}

bool align_stack(struct graph *graph, struct call *call)
{
    struct node **parts = own_items(graph, &call->args[0]);
    return parts && align_join(graph, parts, call->args[0]->item_count, 0, true);
}
