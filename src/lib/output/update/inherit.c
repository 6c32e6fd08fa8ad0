/* Gives a result the attributes, chunks and axes of the variable that it replaces. */
#include "output/update/inherit.h"

#include "base/sizes.h"
#include "base/text.h"
#include "codec/codec.h"
#include "container/companions.h"
#include "formats/formats.h"
#include "input/decoding.h"

static bool is_still_true(const char *name, bool has_same_units)
{
    if (attribute_is_range(name) || strcmp(name, "layout") == 0)
        return false;
    return has_same_units || (strcmp(name, "units") != 0 && strcmp(name, "standard_name") != 0);
}

static tnsr_status take(struct session *session, struct result *result,
                        const struct attribute *attribute)
{
    struct attributes *own = &result->entry.attributes;
    TRY_ALLOC(!attribute || attributes_find(own, attribute->name) ||
                  attributes_add(own, &session->arena, attribute),
              session->error);
    return TNSR_OK;
}

tnsr_status inherit_attributes(struct session *session, struct result *result,
                               struct tensor_ref variable)
{
    const struct tensor_entry *old = variable.entry;
    struct attributes given = old->attributes;
    /* Under --cf raw, a result in the stored dtype is still what the attributes describe. */
    const bool is_stored =
        settings_read_raw(session->settings) && result->entry.dtype == old->dtype;
    TRY_ALLOC(attributes_copy(&given, &session->arena) &&
                  attributes_copy(&result->entry.attributes, &session->arena),
              session->error);
    if (!is_stored)
        decoding_remove_attributes(old, &given);
    if (!session->settings->cf.is_given && decoding_marks_missing(old) &&
        dtype_is_float(result->entry.dtype) && dtype_table[result->entry.dtype].has_nan)
        TRY_ALLOC(decoding_mark_nan(&given, &session->arena, result->entry.dtype), session->error);
    for (int i = 0; i < given.count; i++)
        if (attribute_carries_over(&given, &given.items[i]) &&
            is_still_true(given.items[i].name, result->measures == source_digest(variable)))
            TRY(take(session, result, &given.items[i]));
    result->described_by = variable;
    return TNSR_OK;
}

tnsr_status inherit_companions(struct session *session, struct result *result,
                               struct tensor_ref variable)
{
    for (const char *const *key = companion_attributes;
         *key && result->entry.axes && result->entry.shape.rank > 0; key++)
        TRY(take(session, result, attributes_find(&variable.entry->attributes, *key)));
    result->described_by = variable;
    return TNSR_OK;
}

static bool filters_carry_over(const struct tensor_entry *entry)
{
    bool all = true;
    for (int i = 0; i < entry->storage.filter_count; i++)
        all &= codec_find(entry->storage.filters[i].id) &&
               codec_find(entry->storage.filters[i].id)->carries_over;
    return all;
}

tnsr_status inherit_storage(struct session *session, struct result *result,
                            struct tensor_ref variable)
{
    const struct settings *settings = session->settings;
    const struct tensor_entry *old = variable.entry;
    struct tensor_entry *entry = &result->entry;
    entry->storage.key_separator = old->storage.key_separator;
    entry->storage.absent_value = entry->dtype == old->dtype ? old->storage.absent_value : NULL;
    if (!settings->compression.is_given && filters_carry_over(old)) {
        entry->storage.filters = old->storage.filters;
        entry->storage.filter_count = old->storage.filter_count;
    }
    if (entry->shape.rank == old->shape.rank && !settings->chunk.is_given &&
        !settings->zarr_shards.is_given &&
        (!settings->compression.is_given || settings->compression.count)) {
        entry->storage.chunk = old->storage.chunk;
        entry->storage.zarr_shard = old->storage.zarr_shard;
    }
    return inherit_axes(session, result, old);
}

tnsr_status inherit_axes(struct session *session, struct result *result,
                         const struct tensor_entry *old)
{
    struct tensor_entry *entry = &result->entry;
    if (entry->axes || !old->axes || !shape_equal(SHAPE_OF(&entry->shape), SHAPE_OF(&old->shape)))
        return TNSR_OK;
    entry->axes = ARENA_NEW(&session->arena, struct entry_axis, entry->shape.rank);
    TRY_ALLOC(entry->axes, session->error);
    for (int i = 0; i < entry->shape.rank; i++)
        entry->axes[i] = (struct entry_axis){old->axes[i].name, .origin.step = 1};
    return TNSR_OK;
}
