/* Finds the parameters and buffers of a pickled module, and of a TorchScript one. The classes of
 * the second list theirs at the top of their source, which is only searched as text. */
#include "base/text.h"
#include "formats/torch/torch.h"

static const struct pickled *find_item(const struct pickled *dictionary, const char *key)
{
    for (int i = 0; i + 1 < dictionary->count; i += 2)
        if (pickled_item(dictionary, i, PICKLE_TEXT) &&
            strcmp(dictionary->items[i]->text, key) == 0)
            return dictionary->items[i + 1];
    return NULL;
}

/* Before protocol 4, a set is made by a call. */
static const struct pickled *items_of_set(const struct pickled *set)
{
    return !set || set->kind == PICKLE_LIST
               ? set
               : pickled_item(pickled_item(set, 1, PICKLE_LIST), 0, PICKLE_LIST);
}

bool torch_read_module(const struct torch_file *file, const struct pickled *value,
                       struct torch_module *module)
{
    static const char *const keys[] = {"_parameters", "_buffers", "_modules"};
    const struct pickled *state = value->kind == PICKLE_CALL && value->count > 2
                                      ? pickled_item(value, value->count - 1, PICKLE_DICT)
                                      : NULL;
    const char *class = pickled_callee(value);
    if (!state || state->count > 2 * TORCH_MAX_ATTRIBUTES)
        return false;
    *module = (struct torch_module){
        {state}, .state = table_find(&file->script_classes, class, strlen(class))};
    if (module->state)
        return true;
    for (int i = 0; i < 3; i++) {
        module->dictionaries[i] = find_item(state, keys[i]);
        if (!module->dictionaries[i] || module->dictionaries[i]->kind != PICKLE_DICT)
            return false;
    }
    module->attributes = state;
    module->transient = items_of_set(find_item(state, "_non_persistent_buffers_set"));
    return !module->transient || module->transient->count <= TORCH_MAX_ATTRIBUTES;
}

bool torch_module_has(const struct torch_module *module, const char *key,
                      const struct pickled *value)
{
    if (value->kind != PICKLE_CALL)
        return false;
    if (module->state)
        return torch_is_tensor(value) ? table_find(module->state, key, strlen(key)) != NULL
                                      : text_starts_with(pickled_callee(value), "__torch__.");
    for (int i = 0; module->transient && i < module->transient->count; i++)
        if (pickled_item(module->transient, i, PICKLE_TEXT) &&
            strcmp(module->transient->items[i]->text, key) == 0)
            return false;
    return true;
}

/* Of a line such as:   __parameters__ = ["weight", "bias", ] */
static tnsr_status add_names(struct table *state, const char *line, struct arena *arena,
                             tnsr_error *error)
{
    for (const char *end; (line = strchr(line, '"')) && (end = strchr(line + 1, '"'));
         line = end + 1) {
        void **place = table_place(state, arena, line + 1, (size_t)(end - line - 1));
        TRY_ALLOC(place, error);
        *place = state;
    }
    return TNSR_OK;
}

tnsr_status torch_read_classes(struct torch_file *file, const char *module, char *code,
                               struct arena *arena, tnsr_error *error)
{
    struct table *state = NULL;
    for (char *line; (line = strsep(&code, "\n"));) {
        if (state && (text_starts_with(line, "  __parameters__ = [") ||
                      text_starts_with(line, "  __buffers__ = [")))
            TRY(add_names(state, line, arena, error));
        if (!text_starts_with(line, "class "))
            continue;
        state = NULL;
        if (!text_ends_with(line, "(Module):") || strlen(module) + strlen(line) > PICKLE_MAX_NAME)
            continue;
        const char *name =
            arena_printf(arena, "%s.%.*s", module, (int)strcspn(line + 6, "("), line + 6);
        void **place = name ? table_place(&file->script_classes, arena, name, strlen(name)) : NULL;
        state = ARENA_NEW(arena, struct table, 1);
        TRY_ALLOC(place && state, error);
        *place = state;
    }
    return TNSR_OK;
}
