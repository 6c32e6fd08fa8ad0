/* Ties the axes of a file's entries to their coordinates, and marks the other entries that only say
 * where values lie. */
#include "container/companions.h"
#include "input/coordinates.h"
#include "input/inputs.h"
#include "session/name_filter.h"

struct search {
    struct session *session;
    struct selection *selection;
    struct arena arena;
    struct table by_name; /* a name that is known to be absent has the result itself */
};

static tnsr_status find_entry(struct search *f, const char *name, struct tensor_entry **entry)
{
    const struct selection *selection = f->selection;
    TRY_ALLOC(name, f->session->error);
    name = name_without_slash(name);
    void **place = table_place(&f->by_name, &f->arena, name, strlen(name));
    TRY_ALLOC(place, f->session->error);
    /* One that is damaged is no coordinate, and must not keep the tensor from being read. */
    if (!*place && selection->ref.name && selection->file->format->is_container &&
        container_find(selection->file->container, name, (const struct tensor_entry **)place,
                       &(tnsr_error){0}) != TNSR_OK)
        *place = NULL;
    if (!*place || (*place != f && name_filter_drops(f->session->name_filter, name, *place)))
        *place = f;
    *entry = *place == f ? NULL : *place;
    return TNSR_OK;
}

/* In Zarr a coordinate grows first, and so may be longer than a tensor that is being appended to.
 */
static bool suits(struct tensor_ref user, int axis, const struct tensor_entry *found)
{
    const int64_t extent = user.entry->shape.dims[axis];
    const struct entry_axis *own = &user.entry->axes[axis];
    return entry_is_tensor(found) && found->shape.rank == 1 && !dtype_is_complex(found->dtype) &&
           tensor_ref_file((struct tensor_ref){user.selection, found}) == tensor_ref_file(user) &&
           (format_is_folder(tensor_ref_file(user)->format) ? found->shape.dims[0] >= extent
                                                            : found->shape.dims[0] == extent) &&
           (!found->axes || !found->axes->name || strcmp(found->axes->name, own->name) == 0 ||
            (own->dimension && !found->shares_dimensions));
}

static bool labels_suit(struct tensor_ref user, int axis, const struct tensor_entry *found)
{
    return found->is_text && !found->unsupported.is_fault && found != user.entry &&
           (found->shape.rank == 1 || (found->shape.rank == 2 && found->text_bytes == 1)) &&
           found->shape.dims[0] == user.entry->shape.dims[axis] &&
           entry_find_axis(found, user.entry->axes[axis].name) == 0 &&
           tensor_ref_file((struct tensor_ref){user.selection, found}) == tensor_ref_file(user);
}

/* It is the axis's scale, or the variable of its name in the nearest group that has one. */
static tnsr_status find_coordinate(struct search *f, struct tensor_entry *user, int axis)
{
    const struct tensor_ref tensor = {f->selection, user};
    const char *name = name_without_slash(user->name),
               *own = name_without_slash(tensor_ref_own_entry(tensor)->name);
    struct entry_axis *named = &user->axes[axis];
    struct tensor_entry *found = NULL;
    /* In a folder, the file's name comes before all of its own. */
    const int top = (int)(strlen(name) - strlen(own));
    if (named->dimension)
        TRY(find_entry(
            f, arena_printf(&f->arena, "%.*s%s", top, name, name_without_slash(named->dimension)),
            &found));
    for (int end = (int)strlen(name); !named->dimension && !found && end >= top; end--)
        if (end == top || name[end - 1] == '/')
            TRY(find_entry(f, arena_printf(&f->arena, "%.*s%s", end, name, named->name), &found));
    named->coordinate = found && suits(tensor, axis, found) ? found : NULL;
    named->labels = found && labels_suit(tensor, axis, found) ? found : NULL;
    if (named->coordinate)
        found->is_coordinate = true;
    return TNSR_OK;
}

/* Marks what an entry names as its auxiliary coordinates, bounds or grid mapping. */
static tnsr_status mark_companions(struct search *f, const char *user,
                                   const struct attributes *attributes)
{
    TRY_ALLOC(user, f->session->error);
    user = name_without_slash(user);
    for (const char *const *key = companion_attributes; *key; key++) {
        const char *at = attributes_text(attributes, *key);
        for (struct companion_name word; at && companion_next_name(&at, &word);) {
            struct tensor_entry *found = NULL;
            for (int end = (int)strlen(user); !found && end >= 0; end--)
                if (end == 0 || user[end - 1] == '/')
                    TRY(find_entry(
                        f, arena_printf(&f->arena, "%.*s%.*s", end, user, word.length, word.text),
                        &found));
            if (found && strcmp(name_without_slash(found->name), user) != 0)
                found->is_auxiliary = true;
        }
    }
    return TNSR_OK;
}

static tnsr_status mark_all_companions(struct search *f)
{
    const struct selection *selection = f->selection;
    for (int i = 0; i < selection->count && selection->entries[i]->name; i++)
        TRY(mark_companions(f, selection->entries[i]->name, &selection->entries[i]->attributes));
    /* xarray lists there the coordinates that no variable has. */
    for (const struct group *group = selection->groups;
         group < selection->groups + selection->group_count; group++)
        TRY(mark_companions(f, location_child(&f->arena, group->name, ""), &group->attributes));
    return TNSR_OK;
}

static tnsr_status find_all(struct search *f)
{
    struct session *session = f->session;
    struct selection *selection = f->selection;
    for (int i = 0; i < selection->count && selection->entries[i]->name; i++) {
        const char *name = name_without_slash(selection->entries[i]->name);
        void **place = table_place(&f->by_name, &f->arena, name, strlen(name));
        TRY_ALLOC(place, session->error);
        *place = selection->entries[i];
    }
    for (int i = 0; i < selection->count; i++) {
        struct tensor_entry *entry = selection->entries[i];
        for (int axis = 0; entry->axes && axis < entry->shape.rank; axis++) {
            const char *name = entry->axes[axis].name;
            void **place =
                name ? table_place(&selection->axis_names, &session->arena, name, strlen(name))
                     : &(void *){0};
            TRY_ALLOC(place, session->error);
            *place = entry;
            if (name && !selection->series &&
                tensor_ref_own_entry((struct tensor_ref){selection, entry})->name)
                TRY(find_coordinate(f, entry, axis));
        }
    }
    return selection->count > 1 && !selection->series ? mark_all_companions(f) : TNSR_OK;
}

tnsr_status coordinates_find(struct session *session, struct selection *selection)
{
    struct search f = {session, selection};
    bool has_names = false;
    selection->axis_names = (struct table){0};
    for (int i = 0; i < selection->count; i++)
        has_names |= selection->entries[i]->axes && selection->entries[i]->shape.rank > 0;
    session->inputs->has_named_axes |= has_names;
    const tnsr_status status = has_names ? find_all(&f) : TNSR_OK;
    arena_free(&f.arena);
    return status;
}
