/* Reads a JSON value as an attribute. */
#include "container/attribute_json.h"

#include "tensor/scalar.h"

/* What a value's innermost items are. Integers are reals too. */
enum leaves { TEXTS = 1, BOOLS = 2, REALS = 4, SIGNED = 8, UNSIGNED = 16 };

/* Nothing, unless its lists have that shape. */
static unsigned survey(const cJSON *item, const struct shape *shape, int axis)
{
    long double value;
    if (axis == shape->rank && json_is_integer(item) && json_read_number(item, &value))
        return REALS | (value >= INT64_MIN && value <= INT64_MAX ? SIGNED : 0) |
               (value >= 0 && value <= UINT64_MAX ? UNSIGNED : 0);
    if (axis == shape->rank) {
        if (cJSON_IsString(item))
            return TEXTS;
        if (cJSON_IsBool(item))
            return BOOLS;
        return cJSON_IsRaw(item) ? REALS : 0;
    }
    unsigned leaves =
        cJSON_IsArray(item) && cJSON_GetArraySize(item) == shape->dims[axis] ? ~0U : 0;
    for (const cJSON *child = item->child; child && leaves; child = child->next)
        leaves &= survey(child, shape, axis + 1);
    return leaves;
}

static bool take_leaves(const cJSON *item, struct attribute *attribute, struct arena *arena,
                        int64_t *count)
{
    long double value;
    for (const cJSON *child = item->child; child; child = child->next)
        if (!take_leaves(child, attribute, arena, count))
            return false;
    if (cJSON_IsString(item))
        return (attribute->texts[(*count)++] = arena_printf(arena, "%s", item->valuestring)) !=
               NULL;
    if (json_read_number(item, &value))
        scalar_set(attribute->dtype, (void *)attribute->numbers, (*count)++, value);
    return true;
}

tnsr_status attribute_from_json(const char *name, const cJSON *item, struct arena *arena,
                                struct attribute *attribute, tnsr_error *error)
{
    struct shape shape = {0};
    for (const cJSON *list = item; cJSON_IsArray(list) && shape.rank < TNSR_MAX_RANK;
         list = list->child)
        shape.dims[shape.rank++] = cJSON_GetArraySize(list);
    const unsigned leaves = survey(item, &shape, 0);
    shape.rank = leaves ? shape.rank : 0;
    void *values = arena_alloc(arena, shape_count(&shape), 8);
    tnsr_dtype dtype = TNSR_F64;
    if (leaves & BOOLS)
        dtype = TNSR_BOOL;
    else if (leaves & SIGNED)
        dtype = TNSR_I64;
    else if (leaves & UNSIGNED)
        dtype = TNSR_U64;
    *attribute = (struct attribute){.name = arena_printf(arena, "%s", name),
                                    .texts = !leaves || leaves & TEXTS ? values : NULL,
                                    .is_json = !leaves,
                                    .is_list = shape.rank > 0,
                                    .dtype = dtype,
                                    .numbers = values};
    TRY_ALLOC(values && attribute->name, error);
    TRY(extents_keep(&attribute->shape, arena, &shape, error));
    if (leaves)
        return take_leaves(item, attribute, arena, &(int64_t){0}) ? TNSR_OK : fail_memory(error);
    *attribute->texts = json_format(item, JSON_COMPACT, arena);
    TRY_ALLOC(*attribute->texts, error);
    return TNSR_OK;
}
