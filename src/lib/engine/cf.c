#include "engine/cf.h"

#include "base/sizes.h"
#include "expr/cast.h"
#include "expr/parse.h"
#include "expr/typing.h"

static const char *const cf_names[] = {"scale_factor", "add_offset", "_FillValue", "missing_value"};

static const struct attribute *cf_attribute(const struct tensor_entry *entry, int which)
{
    const struct attribute *found = attributes_find(&entry->attributes, cf_names[which]);
    return found && !found->texts && !dtype_is_complex(found->dtype) &&
                   ELEMENT_COUNT(&found->shape) == 1
               ? found
               : NULL;
}

bool cf_is_encoded(const struct tensor_entry *entry)
{
    return cf_attribute(entry, 0) || cf_attribute(entry, 1) || cf_attribute(entry, 2);
}

struct node *cf_decode(struct graph *graph, const struct tensor_entry *entry, struct node *stored)
{
    static const char *const formulas[] = {"x * a", "x + a", "where(stored == a, nan, x)",
                                           "where(stored == a, nan, x)"};
    tnsr_dtype dtype = typing_promote_to_float(stored, stored);
    /* By the CF conventions, the attributes' type is that of the decoded values. */
    for (int i = 0; i < 2; i++)
        if (cf_attribute(entry, i) && cf_attribute(entry, i)->dtype == TNSR_F64)
            dtype = TNSR_F64;
    struct node *x = graph_retype(
        graph, cast_to_lane(graph, stored, typing_float_lane(graph, dtype, stored, stored)), dtype);
    for (int i = 0; i < COUNT_OF(formulas); i++) {
        const struct attribute *attribute = cf_attribute(entry, i);
        if (!attribute)
            continue;
        const void *value =
            arena_copy(graph->arena, attribute->numbers, 1, (size_t)dtype_size(attribute->dtype));
        struct node *number = graph_constant(graph, attribute->dtype, &(struct shape){0}, value);
        if (number)
            number->literal = true;
        const struct binding bindings[] = {{"x", x}, {"stored", stored}, {"a", number}};
        x = parse_formula(graph, formulas[i], bindings, COUNT_OF(bindings));
    }
    return x;
}

bool cf_is_spent(const char *name)
{
    for (int i = 0; i < COUNT_OF(cf_names); i++)
        if (strcmp(name, cf_names[i]) == 0)
            return true;
    return false;
}
