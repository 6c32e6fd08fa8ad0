/* Parses and prints JSON by cJSON, with exact numbers and within limits. */
#include "base/json.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "base/text.h"

/* No UTF-8 has it, so no escape can make it. */
#define NUMBER_MARK '\xff'

/* The length of the string, number or other byte that starts the text. */
static size_t token_length(const char *at, bool is_number)
{
    size_t length = 1;
    if (is_number)
        return strspn(at, "+-.0123456789eENaInfity");
    if (*at != '"')
        return 1;
    while (at[length] && at[length] != '"')
        length += at[length] == '\\' && at[length + 1] ? 2 : 1;
    return length + (at[length] == '"');
}

/* Copies the text, unless `to` is NULL, with each number as a string that begins with the mark, so
 * that cJSON leaves its digits alone. Returns the limit that the text passes, or NULL. */
static const char *quote_numbers(const char *at, char *to)
{
    for (int64_t values = 0, depth = 0; *at;) {
        const bool is_number = strchr("-0123456789NI", *at);
        const size_t length = token_length(at, is_number);
        values += is_number || strchr("\"[{tfn", *at);
        depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
        if (values > JSON_MAX_VALUES)
            return "2000000 keys and values";
        if (depth > JSON_MAX_NESTING)
            return "100 levels of nesting";
        if (to && is_number)
            to = stpcpy(mempcpy(stpcpy(to, (char[]){'"', NUMBER_MARK, '\0'}), at, length), "\"");
        else if (to)
            to = mempcpy(to, at, length);
        at += length;
    }
    return NULL;
}

/* False for a word that only began as a number. */
static bool unquote_numbers(cJSON *item)
{
    for (const char *end; item; item = item->next) {
        if (cJSON_IsString(item) && item->valuestring[0] == NUMBER_MARK) {
            memmove(item->valuestring, item->valuestring + 1, strlen(item->valuestring));
            item->type = cJSON_Raw;
            text_to_double(item->valuestring, &end);
            if (*end || end == item->valuestring)
                return false;
        }
        if (!unquote_numbers(item->child))
            return false;
    }
    return true;
}

tnsr_status json_parse(const char *text, int64_t size, const char *label, struct arena *scratch,
                       cJSON **json, tnsr_error *error)
{
    *json = NULL;
    if (size > JSON_MAX_BYTES)
        return fail_data(error, "%s: it is past the limit of %d bytes", label, JSON_MAX_BYTES);
    char *quoted = arena_alloc(scratch, size + 3 * min64(size, JSON_MAX_VALUES) + 1, 1);
    TRY_ALLOC(quoted, error);
    const char *limit = quote_numbers(text, quoted);
    if (limit)
        return fail_data(error, "%s: it is past the limit of %s", label, limit);
    if ((int64_t)strlen(text) == size)
        *json = cJSON_ParseWithOpts(quoted, NULL, true);
    if (!unquote_numbers(*json)) {
        cJSON_Delete(*json);
        *json = NULL;
    }
    return TNSR_OK;
}

tnsr_status json_check_limits(const char *text, const char *label, tnsr_error *error)
{
    const char *limit = strlen(text) > JSON_MAX_BYTES ? "64 MiB" : quote_numbers(text, NULL);
    return limit ? fail_data(error, "%s: its metadata would pass the limit of %s", label, limit)
                 : TNSR_OK;
}

bool json_is_valid(const char *text)
{
    cJSON *parsed = text_is_utf8(text) ? cJSON_Parse(text) : NULL;
    const bool is_valid = parsed != NULL;
    cJSON_Delete(parsed);
    return is_valid;
}

static cJSON *parse_next(const char **at, const char *end)
{
    return cJSON_ParseWithLengthOpts(*at, (size_t)(end - *at), at, false);
}

tnsr_status json_visit_members(const char *text, const char *end, json_visitor *visit,
                               void *context, bool *is_valid, tnsr_error *error)
{
    *is_valid = text_accept(&text, "{");
    for (bool is_first = true; *is_valid && !text_accept(&text, "}"); is_first = false) {
        cJSON *key = is_first || text_accept(&text, ",") ? parse_next(&text, end) : NULL;
        cJSON *value =
            cJSON_IsString(key) && text_accept(&text, ":") ? parse_next(&text, end) : NULL;
        *is_valid = key && value;
        const tnsr_status status =
            *is_valid ? visit(context, key->valuestring, value, error) : TNSR_OK;
        cJSON_Delete(key);
        cJSON_Delete(value);
        TRY(status);
    }
    return TNSR_OK;
}

static void delete_json(void *json)
{
    cJSON_Delete(json);
}

tnsr_status json_own(struct arena *arena, cJSON *json, tnsr_error *error)
{
    TRY_ALLOC(json, error);
    return arena_defer(arena, delete_json, json, error);
}

cJSON *json_member(const cJSON *object, const char *name)
{
    return cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, name) : NULL;
}

const char *json_member_text(const cJSON *object, const char *name)
{
    const char *text = cJSON_GetStringValue(json_member(object, name));
    return text ? text : "";
}

const cJSON *json_find_member(const cJSON *object, const char *name)
{
    const cJSON *found = json_member(object, name);
    for (const cJSON *item = cJSON_IsObject(object) ? object->child : NULL; item && !found;
         item = item->next)
        found = json_find_member(item, name);
    return found;
}

const char *json_skip_value(const char *at)
{
    if (!strchr("\"[{", *at))
        return at + strcspn(at, ",}] \t\r\n");
    for (int depth = 0; *at;) {
        depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
        at += token_length(at, false);
        if (depth == 0)
            break;
    }
    return at;
}

bool json_is_integer(const cJSON *item)
{
    return cJSON_IsRaw(item) && !item->valuestring[strspn(item->valuestring, "-0123456789")];
}

bool json_read_number(const cJSON *item, long double *value)
{
    const char *text = cJSON_IsRaw(item) || cJSON_IsString(item) ? item->valuestring : "", *end;
    *value = cJSON_IsTrue(item);
    if (*text)
        *value = json_is_integer(item) ? strtold(text, NULL) : text_to_double(text, &end);
    return cJSON_IsBool(item) || cJSON_IsRaw(item) || !isfinite(*value);
}

bool json_set(cJSON *object, const char *name, cJSON *item)
{
    if (object && name)
        cJSON_DeleteItemFromObjectCaseSensitive(object, name);
    if (object && item &&
        (name ? cJSON_AddItemToObject(object, name, item) : cJSON_AddItemToArray(object, item)))
        return true;
    cJSON_Delete(item);
    return false;
}

/* Writes the character at `*at` in that style, and steps over it. Returns the end of what it wrote.
 */
static char *put_character(char *to, const char **at, enum json_style style)
{
    const char *start = *at;
    const int length = text_character_length(start);
    uint32_t code = (uint8_t)*start & (length > 1 ? 0x7fU >> length : 0xff);

    for (int i = 1; i < length; i++)
        code = code << 6 | (start[i] & 0x3f);
    *at += max64(length, 1);
    if (style == JSON_COMPACT_SAFE && length == 0)
        return stpcpy(to, "\xef\xbf\xbd");
    /* cJSON escapes the controls below a space, but a terminal also obeys DEL and U+0080 to U+009F.
     */
    const bool is_escaped = style == JSON_COMPACT_SAFE ? code >= 0x7f && code < 0xa0 : code > 0x7f;
    if (!is_escaped)
        return mempcpy(to, start, (size_t)length);
    if (code <= 0xffff)
        return to + sprintf(to, "\\u%04x", code);
    return to + sprintf(to, "\\u%04x\\u%04x", 0xd7c0 + (code >> 10), 0xdc00 + (code & 0x3ff));
}

char *json_format(const cJSON *json, enum json_style style, struct arena *arena)
{
    char *printed = style < JSON_COMPACT ? cJSON_Print(json) : cJSON_PrintUnformatted(json);
    int64_t unusual = 0;

    if (!printed || arena_defer(arena, cJSON_free, printed, NULL) != TNSR_OK)
        return NULL;
    if (style == JSON_INDENTED || style == JSON_COMPACT)
        return printed;
    for (const char *at = printed; *at; at++)
        unusual += (uint8_t)*at >= 0x7f;
    if (unusual == 0)
        return printed;
    char *text = arena_alloc(arena, (int64_t)strlen(printed) + 5 * unusual + 1, 1), *to = text;
    for (const char *at = printed; to && *at;)
        to = put_character(to, &at, style);
    return text;
}
