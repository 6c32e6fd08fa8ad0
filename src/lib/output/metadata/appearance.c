/* Applies a picture's orientation and colours where the output cannot keep its tags. */
#include "output/metadata/appearance.h"

#include <inttypes.h>
#include <stdio.h>

#include "expr/parse.h"
#include "expr/views.h"

bool appearance_keeps_tags(const struct target *target, const struct result *result,
                           struct tensor_ref picture)
{
    return target->format->keeps_tags &&
           format_is_same(tensor_ref_file(picture)->format, target->format) &&
           !picture.selection->series && result->is_in_place &&
           result->pixels_of == source_digest(picture) &&
           shape_equal(SHAPE_OF(&result->entry.shape), SHAPE_OF(&picture.entry->shape)) &&
           target->format->keeps_tags(picture.entry);
}

static struct tensor_ref find_picture(const struct session *session, const struct result *result)
{
    for (struct selection *s = session->inputs->selections; s; s = s->next) {
        for (int i = 0; s->file->format->is_image && i < s->count; i++) {
            const struct tensor_ref tensor = {s, s->entries[i]};
            if (tensor.entry->decoding.appearance && (source_digest(tensor) == result->measures ||
                                                      source_digest(tensor) == result->pixels_of))
                return tensor;
        }
    }
    return result->input.entry && result->input.entry->decoding.appearance ? result->input
                                                                           : (struct tensor_ref){0};
}

static struct node *apply_colours(struct graph *graph, const struct appearance *appearance,
                                  struct node *x, bool has_samples)
{
    const tnsr_dtype dtype = x->dtype;
    const char *name = dtype == TNSR_U16 ? "u16" : "u8";
    struct node *most = graph_integer(graph, dtype_table[dtype == TNSR_U16 ? dtype : TNSR_U8].max);
    char formula[128];
    if (appearance->palette)
        return FORMULA(graph, "palette[i32(x)]", {"x", x},
                       {"palette", graph_constant(graph, TNSR_U8,
                                                  &(struct shape){2, {appearance->palette_size, 3}},
                                                  appearance->palette)});
    if (appearance->black && dtype == TNSR_BOOL)
        return parse_unary(graph, "x == 0", x);
    if (appearance->black)
        snprintf(formula, sizeof formula, "%s(round((1 - x / %" PRId64 ") * most))", name,
                 appearance->black);
    else if (appearance->is_cmyk && has_samples && x->dims[x->rank - 1] == 4)
        snprintf(formula, sizeof formula,
                 "%s(round((1 - x[..., :3] / most) * (most - x[..., 3:])))", name);
    else
        return x;
    return FORMULA(graph, formula, {"x", x}, {"most", most});
}

/* EXIF's 2 to 4 are flips, and 5 to 8 the same after a transposition. */
static struct node *apply_orientation(struct graph *graph, int orientation, struct node *x,
                                      int rows)
{
    static const bool flips[][2] = {{0, 0}, {0, 1}, {1, 1}, {1, 0}};
    struct slice_item items[TNSR_MAX_RANK];
    if (orientation > 4)
        x = view_move_axis(graph, x, rows, rows + 1);
    for (int i = 0; i < rows + 2; i++)
        items[i] = (struct slice_item){
            SLICE_RANGE, .step = i >= rows && flips[(orientation - 1) % 4][i - rows] ? -1 : 1};
    return view_slice(graph, x, items, rows + 2);
}

/* The axis of the node that is the picture's rows, if its columns come next; or -1. */
static int find_rows(const struct node *node, const struct tensor_entry *picture)
{
    const int rank = picture->shape.rank;
    const int rows = rank - (rank > 2 && picture->shape.dims[rank - 1] <= 4 ? 3 : 2);
    for (int i = 0; node->axes && i + 1 < node->rank; i++)
        if (node->axes[i].origin.axis == rows && node->axes[i + 1].origin.axis == rows + 1)
            return i;
    return -1;
}

tnsr_status appearance_apply(struct session *session, const struct target *target,
                             struct result *result)
{
    const struct tensor_ref picture = find_picture(session, result);
    struct node *node = result->node;
    if (!picture.entry || !node)
        return TNSR_OK;
    const bool replaces = inputs_is_output(session, &tensor_ref_file(picture)->status);
    if ((result->input.entry || replaces) && appearance_keeps_tags(target, result, picture))
        return TNSR_OK;

    const struct appearance *appearance = picture.entry->decoding.appearance;
    const int rows = find_rows(node, picture.entry);
    /* Where the user has computed with the values, or turned the picture, that was their cure. */
    if (result->pixels_of == source_digest(picture) && rows >= 0 && appearance->orientation > 1 &&
        appearance->orientation <= 8)
        node = apply_orientation(&session->graph, appearance->orientation, node, rows);
    if (node && result->measures == source_digest(picture) && node->dtype == picture.entry->dtype &&
        !session->settings->range.is_given)
        node = apply_colours(&session->graph, appearance, node, node->rank > 2);
    if (node == result->node)
        return TNSR_OK;
    TRY_NODE(session, node);
    const struct tensor_entry stored = result->entry;
    *result = result_of_node(node);
    result->entry.storage.filters = stored.storage.filters;
    result->entry.storage.filter_count = stored.storage.filter_count;
    result->keeps_dtype = true;
    TRY(result_finish(session, result));
    result->is_in_place = false;
    return TNSR_OK;
}
