/* Turns the entries of inputs into results, and decides for each whether it is computed, copied by
 * its format or skipped. */
#include "output/collect.h"

#include "expr/cast.h"
#include "expr/partial.h"
#include "input/decoding.h"
#include "input/models/model.h"
#include "input/walk.h"
#include "output/description.h"
#include "output/encodings.h"
#include "output/metadata/companions.h"
#include "output/records.h"
#include "output/texts.h"

tnsr_status collect_result(struct session *session, struct results *results, struct result **result)
{
    *result = ARENA_NEW(&session->arena, struct result, 1);
    TRY_ALLOC(*result && ARENA_GROW(&session->arena, results->items, results->count),
              session->error);
    *(results->items[results->count++] = *result) = result_of_node(NULL);
    return TNSR_OK;
}

bool collect_spares(const struct session *session, const struct node *node)
{
    const struct given_dtype given = session->settings->dtype;
    return given.is_given && dtype_is_float(given.value) && !dtype_is_float(node->dtype) &&
           !node->floats_alone;
}

tnsr_status collect_describe(struct session *session, struct result *result, struct node *node,
                             bool is_one_of_many)
{
    result->keeps_dtype |= is_one_of_many && collect_spares(session, node);
    return result_describe(session, result, result_narrow(session, result, node));
}

/* Among several, --dtype leaves alone what is no data, and a float one the integers that are not
 * packed. */
static bool is_spared(const struct session *session, struct tensor_ref input)
{
    const struct given_dtype given = session->settings->dtype;
    return entry_is_descriptive(input.entry) ||
           (given.is_given && dtype_is_float(given.value) && dtype_is_integer(input.entry->dtype) &&
            !decoding_is_packed(input.entry));
}

tnsr_status collect_input(struct session *session, struct results *results, struct tensor_ref input,
                          bool is_one_of_many)
{
    const bool is_rest = input.selection->is_rest,
               spared = is_one_of_many && is_spared(session, input);
    struct result *result;
    input.is_copy = (spared ? source_fits_output : source_can_be_copied)(session, input);
    struct node *node = source_node(session, input);
    TRY_NODE(session, node);
    TRY(collect_result(session, results, &result));
    result->input = result->described_by = input;
    result->is_rest = is_rest;
    result->is_unchanged = true;
    result->keeps_dtype = is_rest || spared;
    TRY(source_describe(session, input, node, &result->entry));
    return collect_describe(session, result, node, is_one_of_many);
}

static tnsr_status take_names(struct session *session, struct tensor_entry *entry,
                              struct tensor_ref input, const char *prefix)
{
    entry->name = input.entry->name;
    entry->alias_count = input.entry->alias_count;
    entry->aliases = arena_copy(&session->arena, (const void *)input.entry->aliases,
                                entry->alias_count, sizeof *entry->aliases);
    TRY_ALLOC(entry->aliases, session->error);
    for (int i = 0; i < entry->alias_count; i++)
        TRY(walk_rename(session, input.selection, prefix, &entry->aliases[i]));
    return walk_rename(session, input.selection, prefix, &entry->name);
}

void collect_origin(const struct results *results, struct result *result, struct tensor_ref input)
{
    if (input.selection->file == results->origin && results->origin->format->can.takes_over &&
        !input.selection->ref.slice && !entry_is_derived(input.entry) &&
        companions_still_hold(result))
        result->request.origin = input.entry;
}

/* The output's format copies it from the origin. */
static tnsr_status collect_copied(struct session *session, struct results *results,
                                  struct tensor_ref input, const char *prefix)
{
    const struct tensor_entry *entry = input.entry;
    struct result *result;
    TRY(collect_result(session, results, &result));
    result->is_cast = result->is_rest = true;
    result->described_by = input;
    result->entry = (struct tensor_entry){.dtype = entry->dtype,
                                          .shape = entry->shape,
                                          .layout = layout_nd,
                                          .unlimited = entry->unlimited};
    result->request = (struct write_request){.origin = entry, .is_copied = true};
    if (format_has_dimensions(output_format(session)) && entry->axes) {
        result->entry.axes = ARENA_NEW(&session->arena, struct entry_axis, entry->shape.rank);
        TRY_ALLOC(result->entry.axes, session->error);
        for (int i = 0; i < entry->shape.rank; i++)
            result->entry.axes[i].name = entry->axes[i].name;
    }
    return take_names(session, &result->entry, input, prefix);
}

static bool can_be_taken_over(const struct session *session, const struct results *results,
                              struct tensor_ref input)
{
    const struct tensor_entry *entry = input.entry;
    const struct format *format = output_format(session);
    if (format->copies_entry && !format->copies_entry(entry, input.selection->is_rest))
        return false;
    return input.selection->file == results->origin && !input.selection->ref.slice &&
           !entry->unsupported.is_damaged && !entry->storage.lies_elsewhere &&
           !entry_is_derived(entry) && (!entry->unsupported.is_fault || input.selection->is_rest);
}

static tnsr_status collect_records(struct session *session, struct results *results,
                                   struct tensor_ref input, const char *prefix)
{
    const struct records *records;
    TRY(records_read(session, input, &records));
    if (!records)
        return selection_skip(session, input);
    TRY(collect_copied(session, results, input, prefix));
    struct result *result = results->items[results->count - 1];
    result->request = (struct write_request){.records = records, .is_copied = true};
    result->entry.attributes = input.entry->attributes;
    result->entry.unlimited = 0;
    return TNSR_OK;
}

static tnsr_status collect_blocks(struct session *session, struct results *results,
                                  struct tensor_ref input, const char *prefix)
{
    const char *encoding = input.entry->decoding.encoding;
    TRY(encodings_as_blocks(session, &input));
    TRY(collect_member(session, results, input, prefix));
    results->items[results->count - 1]->request.encoding = encoding;
    return TNSR_OK;
}

/* An entry that is no tensor is kept where the output has a place for it. */
static tnsr_status collect_other(struct session *session, struct results *results,
                                 struct tensor_ref input, const char *prefix)
{
    const bool has_place = results->keeps_others && output_format(session)->can.holds_texts &&
                           tensor_ref_file(input)->format->decompose;
    struct result *result;
    if (can_be_taken_over(session, results, input))
        return collect_copied(session, results, input, prefix);
    if (encodings_can_copy(session, input))
        return collect_blocks(session, results, input, prefix);
    if (has_place && input.entry->is_record && !input.entry->unsupported.is_fault &&
        !input.selection->ref.slice)
        return collect_records(session, results, input, prefix);
    /* --coords writes them beside the data. */
    if (session->settings->with_coordinates && input.entry->is_text &&
        entry_names_its_axis(input.entry))
        return TNSR_OK;
    if (!has_place || !input.entry->is_text)
        return selection_skip(session, input);
    TRY(collect_result(session, results, &result));
    TRY(texts_describe(session, input, source_positions(session, input), result));
    result->described_by = input;
    result->is_rest = input.selection->is_rest;
    return take_names(session, &result->entry, input, prefix);
}

/* Only a copy by its own format keeps that. */
static bool has_native_type(const struct tensor_entry *entry)
{
    return entry->is_enum || entry_is_datetime64(entry);
}

tnsr_status collect_member(struct session *session, struct results *results,
                           struct tensor_ref input, const char *prefix)
{
    if (!entry_is_tensor(input.entry))
        return collect_other(session, results, input, prefix);
    const struct settings *settings = session->settings;
    const bool changes = settings->compression.is_given || settings->chunk.is_given ||
                         settings_decode_cf(settings) || settings->append ||
                         (settings->attributes.count && !input.selection->is_rest) ||
                         (settings->dtype.is_given && !is_spared(session, input));
    if (has_native_type(input.entry) && !changes && can_be_taken_over(session, results, input))
        return collect_copied(session, results, input, prefix);
    TRY(collect_input(session, results, input, true));
    struct result *result = results->items[results->count - 1];
    collect_origin(results, result, input);
    return take_names(session, &result->entry, input, prefix);
}

void collect_prepare(struct session *session)
{
    const struct target *target = session_target(session);
    const struct format_abilities *can = &target->format->can;
    session->inputs->keepable_format =
        can->takes_over || can->copies_others ? format_as_read(target->format) : NULL;
}

static tnsr_status open_origin(struct session *session, struct results *results,
                               const struct selection *selection)
{
    if (!session->output->copied_format)
        TRY(target_follow_container(session, selection->file->format));
    collect_prepare(session);
    results->keeps_others = !session->settings->shard.count && session->inputs->keepable_format;
    if (!results->origin && results->keeps_others && !selection->series &&
        format_is_same(selection->file->format, session->inputs->keepable_format))
        results->origin = selection->file;
    return TNSR_OK;
}

static bool has_unmodelled(const struct selection *selection)
{
    bool has = false;
    for (int i = 0; i < selection->group_count; i++)
        has |=
            selection->groups[i].attributes.is_partial || selection->groups[i].has_types_or_links;
    for (int i = 0; i < selection->count && !has; i++) {
        const struct tensor_entry *entry = selection->entries[i];
        has = (!entry_is_tensor(entry) && !entry->unsupported.holds_nothing) ||
              entry->attributes.is_partial || has_native_type(entry);
        for (int k = 0; entry->axes && !entry->shares_dimensions && k < entry->shape.rank; k++)
            has |= entry->axes[k].dimension != NULL;
    }
    return has;
}

tnsr_status collect_take_over(struct session *session, struct results *results,
                              const struct selection *selection)
{
    struct input_file *earlier = results->origin;
    TRY(open_origin(session, results, selection));
    if (selection->ref.slice || !has_unmodelled(selection))
        results->origin = earlier;
    return TNSR_OK;
}

tnsr_status collect_open_rest(struct session *session, struct results *results,
                              const struct selection *selection, struct selection **rest)
{
    *rest = arena_copy(&session->arena, selection, 1, sizeof *selection);
    TRY_ALLOC(*rest, session->error);
    TRY(open_origin(session, results, selection));
    (*rest)->ref.slice = NULL;
    (*rest)->is_rest = true;
    (*rest)->is_verbatim = output_format(session)->can.keeps_decoding;
    return TNSR_OK;
}

tnsr_status collect_rest(struct session *session, struct results *results, struct tensor_ref input,
                         const char *prefix)
{
    const struct settings *settings = session->settings;
    const bool is_read = settings->compression.is_given || settings->chunk.is_given ||
                         settings->check.is_given || !output_format(session)->can.takes_over;
    return (!is_read && can_be_taken_over(session, results, input)
                ? collect_copied
                : collect_member)(session, results, input, prefix);
}

tnsr_status collect_groups(struct session *session, struct results *results,
                           const struct selection *selection, const char *prefix)
{
    for (const struct group *own = selection->groups;
         own < selection->groups + selection->group_count; own++) {
        const bool is_root = !*name_without_slash(own->name);
        if (!selection->is_whole && !is_root)
            continue;
        TRY_ALLOC(ARENA_GROW(&session->arena, results->groups, results->group_count),
                  session->error);
        struct group *group = &results->groups[results->group_count++];
        *group = *own;
        group->origin =
            selection->file == results->origin && results->origin->format->can.takes_over
                ? own->name
                : NULL;
        TRY(walk_rename_group(session, selection, prefix, &group->name));
    }
    return TNSR_OK;
}

struct dictionary {
    struct builder builder;
    const struct binding *items;
};

static tnsr_status give_nodes(struct session *session, const struct builder *builder,
                              struct node **nodes)
{
    (void)session;
    for (int i = 0; i < builder->count; i++)
        nodes[i] = ((const struct dictionary *)builder)->items[i].node;
    return TNSR_OK;
}

tnsr_status collect_and_save(struct session *session, struct bindings outcome)
{
    struct result only = result_of_node(outcome.items[0].node);
    only.is_computed = true;
    if (!outcome.items[0].name)
        return save_result(session, only);
    /* Its nodes are this session's, and their inputs may be of any size. */
    const struct dictionary dictionary = {{give_nodes, outcome.count, SHAPE_MAX_COUNT},
                                          outcome.items};
    struct results results = {.is_collection = true};
    TRY(target_check(session));
    for (const struct binding *item = outcome.items; item < outcome.items + outcome.count; item++) {
        struct result *result;
        TRY(collect_result(session, &results, &result));
        result->builder = &dictionary.builder;
        result->reduction = partial_of(item->node);
        result->is_cast = item->node->is_cast;
        result->is_computed = true;
        result->entry.name = item->name;
        TRY(collect_describe(session, result, item->node, true));
    }
    return save_results(session, &results);
}

tnsr_status collect_join_as_floats(struct session *session, struct node **parts, int count)
{
    bool has_floats = false, are_alike = true;
    for (int i = 0; i < count; i++) {
        has_floats |= dtype_is_float(parts[i]->dtype);
        are_alike &= parts[i]->dtype == parts[0]->dtype;
    }
    for (int i = 0; i < count && has_floats && !are_alike && !session->settings->dtype.is_given;
         i++) {
        parts[i] =
            cast_keeping_integers(&session->graph, parts[i], TNSR_F64,
                                  "an integer would be rounded to f64 beside the floats of another "
                                  "part\ngive --dtype f64 to round it");
        TRY_NODE(session, parts[i]);
    }
    return TNSR_OK;
}

tnsr_status collect_cast_parts(struct session *session, struct words refs, struct node **parts)
{
    const struct given_dtype given = session->settings->dtype;
    int odd = 1;
    while (odd < refs.count && parts[odd]->dtype == parts[0]->dtype)
        odd++;
    if (odd < refs.count && !given.is_given)
        return with_hint(fail_usage(session->error, "%s: it is %s, but %s is %s", refs.items[odd],
                                    dtype_name(parts[odd]->dtype), refs.items[0],
                                    dtype_name(parts[0]->dtype)),
                         session->error, "give the result's dtype with --dtype");
    bool waits = odd == refs.count;
    for (int i = 0; i < refs.count; i++)
        waits &= parts[i]->stored_type == parts[i]->dtype;
    for (int i = 0; i < refs.count && !waits; i++) {
        parts[i] = cast_to_dtype(&session->graph, parts[i],
                                 given.is_given ? given.value : parts[i]->dtype);
        TRY_NODE(session, parts[i]);
    }
    return TNSR_OK;
}
