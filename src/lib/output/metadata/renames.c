/* Finds the coordinates that --rename has changed, and gives their axes the new names. */
#include "output/metadata/renames.h"

#include "session/name_filter.h"

static const char *base_name(const char *name)
{
    return name + name_group_length(name);
}

static tnsr_status note(struct session *session, struct table *names, const char *old,
                        const char *new)
{
    void **place = table_place(names, &session->arena, old, strlen(old));
    TRY_ALLOC(place, session->error);
    if (!*place)
        *place = (void *)new;
    return TNSR_OK;
}

/* A coordinate that only comes along is renamed by what is plainly meant for it, so that s/t/temp/,
 * which is for the variable, leaves time and lat alone. */
static tnsr_status note_axes(struct session *session, struct table *names,
                             const struct result *result)
{
    const struct tensor_entry *variable = result->described_by.entry;
    for (int i = 0; variable && variable->axes && i < variable->shape.rank; i++) {
        const char *old = variable->axes[i].name, *new = old;
        if (!axis_coordinate(&variable->axes[i]))
            continue;
        TRY(name_filter_rename_whole(session->name_filter, &session->arena, variable->name, &new,
                                     session->error));
        TRY(note(session, names, old, new));
    }
    return TNSR_OK;
}

static tnsr_status rename_axes(struct session *session, const struct table *names,
                               struct result *result, bool came_along)
{
    struct tensor_entry *entry = &result->entry;
    const bool is_coordinate = came_along && entry_names_its_axis(entry);
    if (!entry->axes)
        return TNSR_OK;
    entry->axes = arena_copy(&session->arena, entry->axes, entry->shape.rank, sizeof *entry->axes);
    TRY_ALLOC(entry->axes, session->error);
    for (struct entry_axis *axis = entry->axes; axis < entry->axes + entry->shape.rank; axis++) {
        const char *new = axis->name ? table_find(names, axis->name, strlen(axis->name)) : NULL;
        axis->name = new ? new : axis->name;
    }
    if (!is_coordinate)
        return TNSR_OK;
    entry->name = arena_printf(&session->arena, "%.*s%s", name_group_length(entry->name),
                               entry->name, entry->axes->name);
    TRY_ALLOC(entry->name, session->error);
    return TNSR_OK;
}

tnsr_status renames_apply_to_axes(struct session *session, struct results *results, int given_count)
{
    struct table names = {0};
    if (!session->settings->renames.count || !session->inputs->has_named_axes)
        return TNSR_OK;
    for (int i = 0; i < given_count; i++) {
        const struct result *result = results->items[i];
        const struct tensor_entry *input = result->described_by.entry;
        if (input && !result->is_computed && entry_names_its_axis(input))
            TRY(note(session, &names, input->axes->name, base_name(result->entry.name)));
    }
    for (int i = 0; i < given_count; i++)
        TRY(note_axes(session, &names, results->items[i]));
    for (int i = 0; i < results->count; i++)
        TRY(rename_axes(session, &names, results->items[i], i >= given_count));
    return TNSR_OK;
}
