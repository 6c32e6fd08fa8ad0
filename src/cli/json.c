/* The documents that --json prints. */
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "command.h"
#include "tensor/scalar.h"

static bool out_of_memory;

cJSON *json_add(cJSON *parent, const char *key, cJSON *item)
{
    if (key ? cJSON_AddItemToObject(parent, key, item) : cJSON_AddItemToArray(parent, item))
        return item;
    cJSON_Delete(item);
    out_of_memory = true;
    return NULL;
}

cJSON *json_text(const char *text)
{
    return text ? cJSON_CreateString(text) : cJSON_CreateNull();
}

cJSON *json_number(tnsr_dtype dtype, long double value)
{
    char text[SCALAR_TEXT];
    scalar_format(text, dtype, value);
    return strchr(text, 'n') ? cJSON_CreateString(text) : cJSON_CreateRaw(text); /* nan and inf */
}

cJSON *json_extents(int rank, const int64_t *extents)
{
    cJSON *array = cJSON_CreateArray();
    for (int i = 0; i < rank; i++)
        json_add(array, NULL, json_number(TNSR_I64, extents[i]));
    return array;
}

cJSON *json_document(void)
{
    cJSON *document = cJSON_CreateObject();
    json_add(document, "schema", json_number(TNSR_I64, 1));
    return document;
}

tnsr_status json_print(cJSON *document, tnsr_status status, tnsr_error *error)
{
    struct arena arena = {0};
    const char *text = status <= TNSR_ERROR_CHECK && !out_of_memory
                           ? json_format(document, JSON_COMPACT_SAFE, &arena)
                           : NULL;
    progress_clear();
    if (text)
        puts(text);
    else if (status <= TNSR_ERROR_CHECK)
        status = fail_memory(error);
    arena_free(&arena);
    cJSON_Delete(document);
    return status;
}
