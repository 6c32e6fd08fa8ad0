/* Finds the dimension to join along: the unlimited one, or else the one whose coordinate differs.
 * */
#include "input/series/dimension.h"

#include "base/text.h"
#include "input/coordinate_match.h"
#include "input/coordinates.h"
#include "session/name_filter.h"

struct search {
    const struct series *series;
    const struct selection *wanted;
    struct series_file first; /* all of it */
    struct names unlimited, differing;
    struct names dropped; /* coordinates that differ too, and count where no other does */
};

static bool has_axis(const struct selection *selection, const char *name)
{
    for (int i = 0; i < selection->count; i++)
        if (entry_find_axis(selection->entries[i], name) >= 0)
            return true;
    return false;
}

static tnsr_status note(struct session *session, struct names *names, const char *name)
{
    TRY_ALLOC(names_find(*names, name) >= 0 || names_add(names, &session->arena, name),
              session->error);
    return TNSR_OK;
}

static tnsr_status note_unlimited(struct search *s, const struct selection *selection)
{
    for (int i = 0; i < selection->count; i++) {
        const struct tensor_entry *entry = selection->entries[i];
        for (int k = 0; entry->axes && k < entry->shape.rank; k++)
            if (entry->unlimited >> k & 1 && entry->axes[k].name)
                TRY(note(s->series->session, &s->unlimited, entry->axes[k].name));
    }
    return TNSR_OK;
}

static tnsr_status note_differing(struct search *s, struct series_file *file, int index)
{
    struct session *own = &file->branch.session;
    const struct container *first = s->first.selection->file->container;
    TRY(series_file_open(file, s->series, index, NULL, false, s->series->session->error));
    for (struct tensor_entry **entry = first->entries; entry < first->entries + first->count;
         entry++) {
        const struct tensor_entry *other = NULL;
        struct coordinate_match match = {MATCH_NONE};
        if (!entry_is_tensor((*entry)) || !entry_names_its_axis(*entry) ||
            (s->unlimited.count && names_find(s->unlimited, (*entry)->axes->name) < 0))
            continue;
        TRY(container_find(file->selection->file->container, (*entry)->name, &other, own->error));
        if (other && entry_is_tensor(other))
            TRY(coordinates_match_entries(own, (struct tensor_ref){s->first.selection, *entry},
                                          (struct tensor_ref){file->selection, other}, &own->arena,
                                          &match));
        if (other && match.kind != MATCH_EQUAL && match.kind != MATCH_PERMUTED)
            TRY(note(s->series->session,
                     name_filter_drops(own->name_filter, (*entry)->name, *entry) ? &s->dropped
                                                                                 : &s->differing,
                     (*entry)->axes->name));
    }
    return TNSR_OK;
}

static tnsr_status choose(const struct search *s, const char **name)
{
    const struct series *series = s->series;
    char list[200] = "";
    int own_count = 0;
    bool has_axes = false;
    for (int i = 0; i < s->differing.count; i++) {
        const bool is_own = has_axis(s->wanted, s->differing.items[i]);
        own_count += is_own;
        *name = is_own || !*name ? s->differing.items[i] : *name;
        text_append(list, sizeof list, "%s%s", i ? ", " : " in ", s->differing.items[i]);
    }
    for (int i = 0; i < s->wanted->count; i++)
        has_axes |= s->wanted->entries[i]->shape.rank > 0;
    if (s->differing.count == 1 || own_count == 1 || (s->differing.count == 0 && !has_axes))
        return TNSR_OK;
    return with_hint(
        fail_data(
            series->session->error,
            "%s: the dimension to join along is not known: %s unlimited, and the files differ%s",
            series->pattern, s->unlimited.count ? "several are" : "none is",
            *list ? list : " in no coordinate"),
        series->session->error, "--stack-files joins along a new axis, and tnsr concat along any");
}

static tnsr_status search(struct search *s, const char **name)
{
    tnsr_status status = TNSR_OK;
    TRY(note_unlimited(s, s->wanted));
    if (s->unlimited.count != 1)
        TRY(series_file_open(&s->first, s->series, 0, NULL, false, s->series->session->error));
    if (s->unlimited.count == 0)
        TRY(note_unlimited(s, s->first.selection));
    if (s->unlimited.count == 1) {
        *name = s->unlimited.items[0];
        return TNSR_OK;
    }
    for (int i = 1; i < s->series->paths.count && s->differing.count == 0 && status == TNSR_OK;
         i++) {
        struct series_file file;
        status = note_differing(s, &file, i);
        arena_free(&file.branch.session.arena);
    }
    s->differing = s->differing.count ? s->differing : s->dropped;
    return status == TNSR_OK ? choose(s, name) : status;
}

tnsr_status series_find_dimension(const struct series *series, const struct selection *wanted,
                                  const char **name)
{
    struct search s = {series, wanted};
    const tnsr_status status = series->paths.count > 1 ? search(&s, name) : TNSR_OK;
    arena_free(&s.first.branch.session.arena);
    return status;
}
