/* JSON by cJSON. Numbers go in as raw text, since cJSON's own lose digits. */
#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "tensor/scalar.h"

static bool out_of_memory;

/* JSON must be UTF-8, so any other byte becomes U+FFFD. */
static char *valid_text(const char *text)
{
    char *valid = malloc(3 * strlen(text) + 1), *end = valid;
    for (int length; valid && *text; text += length ? length : 1) {
        length = text_character_length(text);
        end = length ? mempcpy(end, text, (size_t)length) : stpcpy(end, "\xef\xbf\xbd");
    }
    if (valid)
        *end = '\0';
    return valid;
}

cJSON *json_add(cJSON *parent, const char *key, cJSON *item)
{
    char *valid_key = key ? valid_text(key) : NULL;
    const bool added = key ? valid_key && cJSON_AddItemToObject(parent, valid_key, item)
                           : cJSON_AddItemToArray(parent, item);
    free(valid_key);
    if (added)
        return item;
    cJSON_Delete(item);
    out_of_memory = true;
    return NULL;
}

cJSON *json_text(const char *text)
{
    if (!text)
        return cJSON_CreateNull();
    char *valid = valid_text(text);
    cJSON *item = valid ? cJSON_CreateString(valid) : NULL;
    free(valid);
    return item;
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

/* cJSON escapes the controls below a space, but a terminal also obeys DEL and U+0080 to U+009F. */
static void print_escaping_controls(const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at == 0x7f || (*at == 0xc2 && at[1] < 0xa0))
            printf("\\u%04x", *at == 0x7f ? *at : *++at);
        else
            putchar_unlocked(*at);
    }
    putchar('\n');
}

tnsr_status json_print(cJSON *document, tnsr_status status, tnsr_error *error)
{
    char *text =
        status <= TNSR_ERROR_CHECK && !out_of_memory ? cJSON_PrintUnformatted(document) : NULL;
    progress_clear();
    if (text)
        print_escaping_controls(text);
    else if (status <= TNSR_ERROR_CHECK)
        status = fail_memory(error);
    cJSON_free(text);
    cJSON_Delete(document);
    return status;
}
