/* Works out which element failed a check and which input it came from, and words the error. */
#include "exec/failure.h"

#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"
#include "expr/cast.h"
#include "expr/parse.h"
#include "tensor/scalar.h"

/* Whether the tiles, and the elements within one, come in the C order of the check's own axes. */
static bool meets_in_order(const struct pass *pass, const struct step *step,
                           const struct check_site *site)
{
    int position = 0;
    bool is_inside = false;
    for (int i = 0, previous = -1; i < site->rank; i++) {
        const int axis = site->at[i].axis;
        if (axis < 0)
            continue;
        if (site->at[i].step < 0 || axis < previous || step->order.axes[position++] != axis ||
            (is_inside && pass->tile[axis] < pass->extent[axis]))
            return false;
        is_inside |= pass->tile[axis] > 1;
        previous = axis;
    }
    return !pass->streamed && position == step->order.rank;
}

struct check_failure failure_locate(const struct worker *worker, const struct tile *tile,
                                    const struct device *device)
{
    const struct step *step = worker->failed.step;
    const struct check_site *site = worker->failed.site;
    struct check_failure failure = {.site = site,
                                    .bits = worker->failed.bits,
                                    .is_first = device->works_in_place &&
                                                meets_in_order(worker->pass, step, site)};
    int64_t point[MAX_AXES] = {0}, rest = worker->failed.position;
    for (int i = step->order.rank - 1; i >= 0; rest /= tile->count[step->order.axes[i--]])
        point[step->order.axes[i]] =
            tile->start[step->order.axes[i]] + rest % tile->count[step->order.axes[i]];
    for (int i = 0; i < site->rank; i++) {
        const struct coordinate at = site->at[i];
        const int64_t last =
            at.start + (at.axis < 0 ? 0 : (worker->pass->extent[at.axis] - 1) * at.step);
        failure.index[i] = at.start + (at.axis < 0 ? 0 : point[at.axis] * at.step);
        failure.covered[i] = (struct slice_item){SLICE_RANGE,
                                                 true,
                                                 true,
                                                 min64(at.start, last),
                                                 max64(at.start, last) + 1,
                                                 max64(llabs(at.step), 1)};
    }
    return failure;
}

/* Follows the element down through casts and joins. Returns the REF that it is an element of, or
 * else the last node that it could be followed to. */
static const struct node *follow(const struct node *node, int64_t *index)
{
    while (!node->label) {
        if (node->kind == NODE_CONCAT) {
            int part = 0;
            for (; index[node->concat_axis] >= node->args[part]->dims[node->concat_axis]; part++)
                index[node->concat_axis] -= node->args[part]->dims[node->concat_axis];
            node = node->args[part];
        } else if (node->kind == NODE_MAP &&
                   (op_is_check(node->op) || op_is_conversion(node->op)) &&
                   node->args[0]->kind != NODE_CONSTANT) {
            node = node->args[0];
        } else {
            break;
        }
    }
    return node;
}

/* The first few REFs that a node is computed from, nearest first. */
static void name_sources(const struct node *root, char *text, size_t size)
{
    enum { MOST_NAMED = 3 };
    struct arena arena = {0};
    struct table seen = {0};
    const struct node **queue = NULL;
    int count = ARENA_GROW(&arena, queue, 0);
    if (count)
        queue[0] = root;
    for (int next = 0, named = 0; next < count && named <= MOST_NAMED; next++) {
        const struct node *node = queue[next];
        if (node->label) {
            text_append(text, size, "%s%.200s", named ? ", " : "",
                        named < MOST_NAMED ? node->label : "...");
            named++;
        }
        for (int i = 0; !node->label && i < node->arg_count; i++) {
            void **place =
                table_place(&seen, &arena, (const void *)&node->args[i], sizeof(struct node *));
            if (place && !*place && ARENA_GROW(&arena, queue, count))
                queue[count++] = *place = node->args[i];
        }
    }
    arena_free(&arena);
}

static tnsr_status fail_narrowing(const struct node *check, const char *at, const char *value,
                                  tnsr_error *error)
{
    const struct dtype_traits *to = &dtype_table[check->reason.dtype];
    const char *compute_type = dtype_name(check->stored_type);
    char low[SCALAR_TEXT], high[SCALAR_TEXT], hint[80] = "";
    error_set(error, TNSR_ERROR_DATA, "value out of range%s: %s does not fit %s (%s to %s)", at,
              value, to->name, scalar_format(low, to->compute_type, to->min),
              scalar_format(high, to->compute_type, to->max));
    if (check->reason.origin == CAST_OF_PATCH) {
        error_hint(error, "give --overflow saturate, or --overflow wrap");
        return TNSR_ERROR_DATA;
    }
    if (check->reason.origin == CAST_IN_EXPRESSION)
        text_append(hint, sizeof hint, "write %s(...) for %s(...)", compute_type, to->name);
    else if (check->reason.origin == CAST_OF_TEXT)
        text_append(hint, sizeof hint, "write @%s for @%s", compute_type, to->name);
    else
        text_append(hint, sizeof hint, "give --dtype %s",
                    check->reason.origin == CAST_OF_PARTS ? "c128" : compute_type);
    error_hint(error, "%s to keep it; or give --overflow saturate, or --overflow wrap", hint);
    return TNSR_ERROR_DATA;
}

static tnsr_status fail_check(const struct node *check, const char *at, const char *value,
                              tnsr_error *error)
{
    if (check->reason.kind == CHECK_FINITE)
        return fail(error, TNSR_ERROR_CHECK, "--check finite: the result holds %s%s", value, at);
    if (check->reason.kind == CHECK_INDEX)
        return fail_data(error, "index %s%s is out of range for an axis of %.0Lf elements", value,
                         at, check->args[2]->high + 1);
    if (check->reason.kind == CHECK_STATED) {
        const char *complaint = check->reason.complaint, *hint = strchrnul(complaint, '\n');
        error_set(error, TNSR_ERROR_DATA, "%.*s%s", (int)(hint - complaint), complaint, at);
        if (*hint)
            error_hint(error, "%s", hint + 1);
        return TNSR_ERROR_DATA;
    }
    if (check->reason.kind == CHECK_EXPONENT)
        return with_hint(fail_data(error,
                                   "power: an integer cannot be raised to the negative power %s%s",
                                   value, at),
                         error, "cast the base to a float: f64(x) ** y");
    return fail_narrowing(check, at, value, error);
}

tnsr_status failure_describe(const struct check_failure *failure,
                             struct destination_name destination, tnsr_error *error)
{
    const struct check_site *site = failure->site;
    const struct node *check = site->node;
    int64_t index[TNSR_MAX_RANK], in_source[TNSR_MAX_RANK];
    char value[SCALAR_TEXT], at[sizeof(struct shape_text) + 8] = "", who[900] = "";
    dims_strides(site->rank, site->dims, index);
    int64_t flat = index_offset(site->rank, failure->index, index);
    for (int i = check->rank - 1; i >= 0; flat /= check->dims[i--])
        in_source[i] = index[i] = flat % check->dims[i];
    const struct node *source = follow(check, in_source);
    if (check->rank > 0)
        text_append(at, sizeof at, " at %s",
                    dims_format(check->rank, source->label ? in_source : index).text);
    name_sources(source, who, sizeof who);
    if (destination.path || destination.name)
        text_append(who, sizeof who, "%s%.100s%s%.100s", who[0] ? ", for " : "",
                    destination.path ? destination.path : "",
                    destination.path && destination.name ? ":" : "",
                    destination.name ? destination.name : "");
    const tnsr_status status = fail_check(
        check, at,
        scalar_format(value, check->stored_type, scalar_get(check->stored_type, &failure->bits, 0)),
        error);
    if (who[0])
        error_prefix(error, who);
    return status;
}
