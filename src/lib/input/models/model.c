/* Keeps a model's list of entries while some are replaced, added or removed. */
#include "input/models/model.h"

#include "base/sizes.h"
#include "formats/checkpoint/configuration.h"
#include "input/folder.h"
#include "input/series/series.h"

enum { LONGEST_NAME = 4096 };

tnsr_status model_open(struct model *model, struct session *session, struct selection *selection)
{
    struct folder *folder = selection_checkpoint(selection);
    *model = (struct model){session,
                            selection,
                            ARENA_COPY(&session->arena, *selection),
                            folder ? &folder->checkpoint : NULL,
                            .stacked = selection->series && selection->series->stacks,
                            .entries = selection->entries,
                            .count = selection->count};
    TRY_ALLOC(model->stored, session->error);
    model->stored->ref.slice = NULL;
    if (!folder || folder->checkpoint.is_split_file)
        return TNSR_OK;
    TRY(configuration_of_checkpoint(model->checkpoint, &session->arena, session->error));
    model->configuration = model->checkpoint->configuration->json;
    return TNSR_OK;
}

tnsr_status model_put(struct model *model, struct tensor_entry *entry)
{
    struct arena *arena = &model->session->arena;
    const char *name = name_without_slash(entry->name);
    void **place = table_place(&model->places, arena, name, strlen(name));
    TRY_ALLOC(place && (*place || ARENA_GROW(arena, model->entries, model->count)),
              model->session->error);
    if (!*place)
        *place = (void *)(intptr_t)++model->count;
    model->entries[(intptr_t)*place - 1] = entry;
    return TNSR_OK;
}

tnsr_status model_index(struct model *model)
{
    if (model->places.count)
        return TNSR_OK;
    model->entries = NULL;
    model->count = 0;
    for (int i = 0; i < model->selection->count; i++)
        TRY(model_put(model, model->selection->entries[i]));
    return TNSR_OK;
}

const struct tensor_entry *model_find(const struct model *model, const char *stem, size_t length,
                                      const char *ending)
{
    char name[LONGEST_NAME];
    if (length + strlen(ending) >= sizeof name)
        return NULL;
    stpcpy(mempcpy(name, stem, length), ending);
    const char *key = name_without_slash(name);
    const intptr_t place = (intptr_t)table_find(&model->places, key, strlen(key));
    return place ? model->entries[place - 1] : NULL;
}

struct shape model_shape(const struct model *model, const struct tensor_entry *entry)
{
    const int skipped = entry->shape.rank ? model->stacked : 0;
    return shape_make(entry->shape.rank - skipped, entry->shape.dims + skipped);
}

tnsr_status model_derive(struct model *model, const char *name, tnsr_dtype dtype,
                         const struct shape *shape, const struct derivation *derivation)
{
    struct session *session = model->session;
    const struct tensor_ref first = derivation->parts->tensor;
    const struct tensor_entry *old = model_get(model, name);
    struct folder_entry *own = ARENA_NEW(&session->arena, struct folder_entry, 1);
    struct shape whole = {shape->rank + model->stacked};
    TRY_ALLOC(own, session->error);
    *own = (struct folder_entry){{name, .layout = layout_nd, .channels = -1, .dtype = dtype},
                                 &own->entry,
                                 tensor_ref_file(first)};
    if (old && derivation->refusal) {
        own->entry = *old;
        own->own = tensor_ref_own_entry(first);
    }
    own->entry.aliases = old ? old->aliases : NULL;
    own->entry.alias_count = old ? old->alias_count : 0;
    own->entry.decoding.derivation = ARENA_COPY(&session->arena, *derivation);
    TRY_ALLOC(own->entry.decoding.derivation, session->error);
    whole.dims[0] = model->stacked ? model->selection->series->paths.count : 0;
    COPY_ITEMS(whole.dims + model->stacked, shape->dims, shape->rank);
    TRY(shape_check(&whole, TNSR_ERROR_DATA, session->error));
    TRY(extents_keep(&own->entry.shape, &session->arena, &whole, session->error));
    model->has_changed = true;
    return model_put(model, &own->entry);
}

void model_remove(struct model *model, const struct tensor_entry *entry)
{
    const char *name = name_without_slash(entry->name);
    model->entries[(intptr_t)table_find(&model->places, name, strlen(name)) - 1] = NULL;
    model->has_changed = true;
}

tnsr_status model_close(struct model *model, struct selection **selection)
{
    struct arena *arena = &model->session->arena;
    *selection = model->selection;
    if (!model->has_changed)
        return TNSR_OK;
    struct selection *own = ARENA_COPY(arena, *model->selection);
    struct tensor_entry **entries = ARENA_NEW(arena, struct tensor_entry *, model->count);
    TRY_ALLOC(own && entries, model->session->error);
    own->entries = entries;
    own->count = 0;
    for (int i = 0; i < model->count; i++)
        if (model->entries[i])
            entries[own->count++] = model->entries[i];
    *selection = own;
    return TNSR_OK;
}
