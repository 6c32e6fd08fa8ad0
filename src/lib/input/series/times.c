/* Times that count from another date, or in another unit, from file to file. */
#include "expr/axes/times.h"
#include "input/coordinates.h"
#include "input/series/series.h"

struct file_times {
    struct time_units units;
    const char *text;
};

tnsr_status series_note_units(const struct series *series, struct variable *variable,
                              const struct tensor_entry *first, int file,
                              const struct tensor_entry *own)
{
    struct session *session = series->session;
    if (!variable->times) {
        struct file_times model = {.text = coordinates_time_units(first)};
        coordinates_read_units(first, &model.units);
        variable->times = ARENA_NEW(&session->arena, struct file_times, series->paths.count);
        TRY_ALLOC(variable->times, session->error);
        for (int i = 0; i < series->paths.count; i++)
            variable->times[i] = model;
    }
    coordinates_read_units(own, &variable->times[file].units);
    variable->times[file].text = arena_printf(&session->arena, "%s", coordinates_time_units(own));
    TRY_ALLOC(variable->times[file].text, session->error);
    variable->is_decoded_apart = true;
    return TNSR_OK;
}

static const struct file_times *leading_times(const struct variable *variable)
{
    return &variable->times[variable_file(variable, 0)];
}

struct node *series_rebase(struct graph *graph, const struct variable *variable, int file,
                           struct node *node)
{
    return times_rebase(graph, node, &variable->times[file].units, &leading_times(variable)->units,
                        variable->entry.dtype);
}

static tnsr_status widen_for_part(const struct series *series, struct variable *variable, int part,
                                  struct series_file *file)
{
    struct session *own = &file->branch.session;
    const int index = variable_file(variable, part);
    TRY(series_file_open(file, series, index, variable->first->name, false,
                         series->session->error));
    if (file->selection->count != 1)
        return fail_data(own->error, "%s: it changed while it was being read",
                         series->paths.items[index]);
    file->selection->is_verbatim = false;
    struct node *node =
        source_node(own, (struct tensor_ref){file->selection, file->selection->entries[0]});
    TRY_NODE(own, node);
    if (part == 0)
        variable->entry.dtype = node->dtype;
    TRY_NODE(own, times_widen(&own->graph, node, &variable->times[index].units,
                              &leading_times(variable)->units, &variable->entry.dtype));
    return TNSR_OK;
}

tnsr_status series_settle_times(const struct series *series, struct variable *variable)
{
    struct session *session = series->session;
    struct attributes *attributes = &variable->entry.attributes;
    const char *units = coordinates_time_units(variable->first),
               *calendar = attributes_text(&variable->first->attributes, "calendar");
    for (int part = 0; variable->times && part < series->paths.count; part++) {
        struct series_file file;
        const tnsr_status status = widen_for_part(series, variable, part, &file);
        arena_free(&file.branch.session.arena);
        TRY(status);
    }
    if (!units || variable->axis < 0)
        return TNSR_OK;
    /* The files need not spell these alike, and what they do not share has been dropped. */
    if (variable->times) {
        units = leading_times(variable)->text;
        if (calendar || leading_times(variable)->units.calendar != CALENDAR_STANDARD)
            calendar = calendar_name(leading_times(variable)->units.calendar);
        attributes_remove_ranges(attributes);
    }
    TRY_ALLOC(
        attributes_set_text(attributes, &session->arena, "units", units) &&
            (!calendar || attributes_set_text(attributes, &session->arena, "calendar", calendar)),
        session->error);
    return TNSR_OK;
}
