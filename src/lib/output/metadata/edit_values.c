/* From KEY[:TYPE]=VALUE to an attribute. */
#include "output/metadata/edit_values.h"

#include <math.h>
#include <stdio.h>

#include "base/sizes.h"
#include "base/text.h"
#include "container/attribute_json.h"
#include "tensor/scalar.h"

enum { LONGEST_VALUE = 32 << 20 };

static void close_file(void *file)
{
    fclose(file);
}

static tnsr_status read_file(struct edit *edit, const char *path, struct arena *arena,
                             tnsr_error *error)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return with_hint(fail_errno(error, path), error,
                         "%s %s:str=@... is text that begins with @", edit->option, edit->key);
    TRY(arena_defer(arena, close_file, file, error));
    char *text = arena_bulk(arena, LONGEST_VALUE + 2);
    TRY_ALLOC(text, error);
    const size_t length = fread(text, 1, LONGEST_VALUE + 1, file);
    if (ferror(file))
        return fail_errno(error, path);
    if (length > LONGEST_VALUE)
        return fail_usage(error, "%s: %s is longer than the limit of 32 MiB", edit->option, path);
    text[length] = '\0';
    if (strlen(text) < length)
        return fail_usage(error, "%s: %s holds a NUL byte, so it is no text in UTF-8", edit->option,
                          path);
    edit->value = text;
    edit->value += text_starts_with(text, "\xEF\xBB\xBF") ? 3 : 0;
    edit->is_text = !edit->has_dtype;
    return TNSR_OK;
}

tnsr_status edit_parse(const char *option, const char *text, struct arena *arena, struct edit *edit,
                       tnsr_error *error)
{
    const char *equals = strchr(text, '=');
    if (!equals || equals == text)
        return fail_usage(error, "%s: '%s' is not KEY=VALUE", option, text);
    char *key = arena_text(arena, text, equals - text);
    TRY_ALLOC(key, error);
    *edit = (struct edit){option, key, equals + 1};

    /* A key may have a colon of its own, as dc:title does. */
    char *colon = strrchr(key, ':');
    if (colon && colon > key) {
        edit->is_text = text_find_word("str string text", ' ', colon + 1) >= 0;
        edit->has_dtype = dtype_find(colon + 1, &edit->dtype);
    }
    if (edit->is_text || edit->has_dtype)
        *colon = '\0';
    if (edit->has_dtype && (!dtype_is_in_numpy(edit->dtype) || dtype_is_complex(edit->dtype)))
        return fail_usage(error, "%s %s: an attribute cannot be %s", option, key,
                          dtype_name(edit->dtype));
    if (*edit->value == '@' && !edit->is_text)
        TRY(read_file(edit, edit->value + 1, arena, error));
    if (!text_is_utf8(key) || !text_is_utf8(edit->value))
        return fail_usage(error, "%s %s: it is not UTF-8", option, key);
    return TNSR_OK;
}

/* Leaves the attribute's text as it is, unless that is JSON: a number, a list or, where one is
 * wanted, a bool. JSON's numbers have no leading zeros, so 007 stays text. */
static tnsr_status read_json(const struct edit *edit, bool takes_bool, struct arena *arena,
                             struct attribute *attribute, tnsr_error *error)
{
    const char *value = edit->value, *digits = value + (*value == '-');
    cJSON *json;
    TRY(json_parse(value, (int64_t)strlen(value), edit->option, arena, &json, error));
    if (!json)
        return TNSR_OK;
    TRY(json_own(arena, json, error));
    if (cJSON_IsArray(json) || (takes_bool && cJSON_IsBool(json)) ||
        (cJSON_IsRaw(json) && (*digits != '0' || strspn(digits, "0123456789") == 1)))
        return attribute_from_json(edit->key, json, arena, attribute, error);
    return TNSR_OK;
}

static tnsr_status convert(const struct edit *edit, tnsr_dtype dtype, struct arena *arena,
                           struct attribute *attribute, tnsr_error *error)
{
    const struct dtype_traits *traits = &dtype_table[dtype];
    const int64_t count = ELEMENT_COUNT(&attribute->shape);
    void *numbers = arena_alloc(arena, count, (size_t)dtype_size(dtype));
    bool fits = !attribute->texts || count == 0;
    TRY_ALLOC(numbers, error);
    for (int64_t i = 0; fits && i < count; i++) {
        const long double value = scalar_get(attribute->dtype, attribute->numbers, i);
        if (dtype_is_float(dtype))
            fits = !isfinite(value) || fabsl(value) < traits->overflow;
        else
            fits = value >= traits->min && value <= traits->max && value == floorl(value);
        if (fits)
            scalar_set(dtype, numbers, i, value);
    }
    if (!fits)
        return with_hint(fail_usage(error, "%s %s: '%.100s' does not fit %s, which is its type",
                                    edit->option, edit->key, edit->value, traits->name),
                         error, "%s:TYPE=VALUE gives another, such as f64 or str", edit->key);
    attribute->texts = NULL;
    attribute->dtype = dtype;
    attribute->numbers = numbers;
    return TNSR_OK;
}

static tnsr_dtype narrowest(const struct attribute *attribute)
{
    long double low = 0, high = 0;
    for (int64_t i = 0; i < ELEMENT_COUNT(&attribute->shape); i++) {
        low = fminl(low, scalar_get(attribute->dtype, attribute->numbers, i));
        high = fmaxl(high, scalar_get(attribute->dtype, attribute->numbers, i));
    }
    if (!dtype_is_integer(attribute->dtype) || attribute->dtype == TNSR_BOOL)
        return attribute->dtype == TNSR_BOOL ? TNSR_BOOL : TNSR_F32;
    if (low < 0)
        return low >= INT32_MIN && high <= INT32_MAX ? TNSR_I32 : TNSR_I64;
    return high <= UINT32_MAX ? TNSR_U32 : TNSR_U64;
}

tnsr_status edit_to_attribute(const struct edit *edit, const struct attribute *old,
                              struct arena *arena, struct attribute *attribute, tnsr_error *error)
{
    const bool was_text = old && old->texts && !old->is_json,
               has_dtype = edit->has_dtype || (old && !old->texts && !dtype_is_complex(old->dtype));
    const tnsr_dtype dtype = edit->has_dtype || !old ? edit->dtype : old->dtype;
    *attribute = (struct attribute){
        edit->key, .texts = arena_copy(arena, (const void *)&edit->value, 1, sizeof edit->value),
        .fixed_length = old && old->fixed_length};
    TRY_ALLOC(attribute->texts, error);
    if (edit->is_text ||
        (!edit->has_dtype && was_text && !old->is_list && ELEMENT_COUNT(&old->shape) == 1))
        return TNSR_OK;
    const struct attribute text = *attribute;
    TRY(read_json(edit, has_dtype ? dtype == TNSR_BOOL : edit->is_narrow, arena, attribute, error));
    if (has_dtype)
        return convert(edit, dtype, arena, attribute, error);
    if (was_text && !attribute->texts)
        *attribute = text;
    return edit->is_narrow && !attribute->texts
               ? convert(edit, narrowest(attribute), arena, attribute, error)
               : TNSR_OK;
}
