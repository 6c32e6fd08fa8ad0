/* Reads config.json, and edits its text. */
#include "formats/checkpoint/configuration.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"
#include "tensor/dtype.h"

#define BLANKS " \t\r\n"

static const char *const quantisation_keys[] = {"quantization_config", "compression_config"};

static tnsr_status read_text(struct configuration *c, struct arena *arena, struct arena *scratch,
                             tnsr_error *error)
{
    struct input *input;
    cJSON *json;
    TRY(input_open(&input, scratch, c->path, &(struct notifier){0}, error));
    if (input->size > CONFIGURATION_MAX_BYTES)
        return fail_data(error, "%s: it is past the limit of %d bytes", c->path,
                         CONFIGURATION_MAX_BYTES);
    char *text = arena_alloc(arena, input->size + 1, 1);
    c->text = text;
    TRY_ALLOC(c->text, error);
    TRY(input->bytes.read(&input->bytes, 0, text, input->size, error));
    TRY(json_parse(text, input->size, c->path, scratch, &json, error));
    if (json)
        TRY(json_own(arena, json, error));
    /* cJSON takes any control character for a blank, which neither Python nor the editor does. */
    bool is_plain = true;
    for (int64_t i = 0; i < input->size; i++)
        is_plain &= (uint8_t)text[i] >= ' ' || (text[i] && strchr(BLANKS, text[i]));
    c->json = is_plain && cJSON_IsObject(json) ? json : NULL;
    return TNSR_OK;
}

tnsr_status configuration_read(struct configuration *configuration, const char *folder,
                               const char *name, struct arena *arena, tnsr_error *error)
{
    struct location_status found;
    struct arena scratch = {0};
    *configuration = (struct configuration){location_child(arena, folder, name)};
    TRY_ALLOC(configuration->path, error);
    if (!location_look(configuration->path, &found) || found.kind != LOCATION_FILE ||
        found.is_refused)
        return TNSR_OK;
    const tnsr_status status = read_text(configuration, arena, &scratch, error);
    arena_free(&scratch);
    return status;
}

tnsr_status configuration_of_checkpoint(struct checkpoint *checkpoint, struct arena *arena,
                                        tnsr_error *error)
{
    struct configuration own, apart = {0};
    if (checkpoint->configuration)
        return TNSR_OK;
    TRY(configuration_read(&own, checkpoint->folder, CONFIGURATION, arena, error));
    for (int i = 0; i < COUNT_OF(quantisation_keys) && !cJSON_IsObject(own.quantisation); i++)
        own.quantisation = json_find_member(own.json, quantisation_keys[i]);
    if (!cJSON_IsObject(own.quantisation)) {
        TRY(configuration_read(&apart, checkpoint->folder, QUANTISATION_FILE, arena, error));
        own.is_of_autogptq = (own.quantisation = apart.json) != NULL;
    }
    if ((own.text && !own.json && strstr(own.text, quantisation_keys[0])) ||
        (apart.text && !apart.json)) {
        own.damage = arena_printf(arena,
                                  "%s: it is not JSON, so it cannot be told how the "
                                  "weights are quantised",
                                  apart.text ? apart.path : own.path);
        TRY_ALLOC(own.damage, error);
    }
    checkpoint->configuration = ARENA_COPY(arena, own);
    TRY_ALLOC(checkpoint->configuration, error);
    return TNSR_OK;
}

tnsr_dtype configuration_dtype(const cJSON *json)
{
    const cJSON *const places[] = {json, json_member(json, "text_config")};
    static const char *const keys[] = {"dtype", "torch_dtype"};
    static const tnsr_dtype dtypes[] = {TNSR_BF16, TNSR_F16, TNSR_F32};
    for (int i = 0; i < COUNT_OF(places) * COUNT_OF(keys); i++)
        for (int k = 0; k < COUNT_OF(dtypes); k++)
            if (strcmp(json_member_text(places[i / 2], keys[i % 2]),
                       dtype_table[dtypes[k]].long_name) == 0)
                return dtypes[k];
    return TNSR_F32;
}

bool configuration_is_changed(const struct configuration_changes *changes)
{
    return changes->drops_quantisation || changes->unties || changes->settings.count ||
           changes->vocabulary != changes->old_vocabulary;
}

struct editor {
    const struct configuration_changes *changes;
    const char *dtype; /* as JSON */
    char vocabularies[2][24];
    cJSON *settings; /* raw values, for the keys at the top */
    struct arena *arena;
    FILE *out;
};

struct span {
    const char *start, *end;
};

static bool span_is(struct span span, const char *text)
{
    return (size_t)(span.end - span.start) == strlen(text) && text_starts_with(span.start, text);
}

static void put(const struct editor *e, const char *start, const char *end)
{
    fwrite(start, 1, (size_t)(end - start), e->out);
}

/* NULL where the member stays, and "" where it goes. The key is without its quotes. */
static const char *new_value(const struct editor *e, struct span key, struct span value, int depth)
{
    for (cJSON *item = e->settings->child; depth == 0 && item; item = item->next) {
        if (span_is(key, item->string)) {
            item->valueint = 1; /* it has found its place */
            return item->valuestring;
        }
    }
    for (int i = 0; e->changes->drops_quantisation && i < COUNT_OF(quantisation_keys); i++)
        if (span_is(key, quantisation_keys[i]))
            return "";
    if (e->changes->unties && span_is(key, "tie_word_embeddings"))
        return "false";
    if (span_is(key, "vocab_size") && span_is(value, e->vocabularies[0]))
        return e->vocabularies[1];
    const bool names_float =
        text_starts_with(value.start, "\"float") || text_starts_with(value.start, "\"bfloat");
    return (span_is(key, "dtype") || span_is(key, "torch_dtype")) && names_float ? e->dtype : NULL;
}

static void put_new_members(const struct editor *e, struct span indent, bool is_first)
{
    for (const cJSON *item = e->settings->child; item; item = item->next) {
        if (item->valueint)
            continue;
        fputs(is_first ? "" : ",", e->out);
        put(e, indent.start, indent.end);
        fprintf(e->out, "\"%s\": %s", item->string, item->valuestring);
        is_first = false;
    }
}

/* Copies the valid object that begins there, and returns its end. */
static const char *edit_object(const struct editor *e, const char *at, int depth)
{
    struct span indent = {at, at};
    bool is_first = true;
    fputc(*at++, e->out);
    while (at[strspn(at, BLANKS)] == '"') {
        indent = (struct span){at, at + strspn(at, BLANKS)};
        const struct span key = {indent.end + 1, json_skip_value(indent.end) - 1};
        const char *start = key.end + 1 + strspn(key.end + 1, BLANKS ":");
        const struct span value = {start, json_skip_value(start)};
        const char *new = new_value(e, key, value, depth),
                   *next = value.end + strspn(value.end, BLANKS);
        at = *next == ',' ? next + 1 : value.end;
        if (new && !*new)
            continue;
        fputs(is_first ? "" : ",", e->out);
        put(e, indent.start, value.start);
        if (new)
            fputs(new, e->out);
        else if (*value.start == '{')
            edit_object(e, value.start, depth + 1);
        else
            put(e, value.start, value.end);
        put(e, value.end, *next == ',' ? next : value.end);
        is_first = false;
    }
    if (depth == 0)
        put_new_members(e, indent, is_first);
    const char *end = strchrnul(at, '}');
    put(e, at, end + (*end != '\0'));
    return end + (*end != '\0');
}

/* A value is JSON, or one of Python's three words, or else a text. */
static tnsr_status add_setting(struct editor *e, const cJSON *old, const char *setting,
                               tnsr_error *error)
{
    static const char *const words[] = {"true", "false", "null"};
    const char *equals = strchr(setting, '=');
    const char *end = setting;
    while ((uint8_t)*end >= ' ' && !strchr("=\"\\", *end))
        end++;
    if (end != equals || equals == setting || !text_is_utf8(setting))
        return fail_usage(error, "--config: '%s' is not of the form KEY=VALUE, in UTF-8", setting);
    const int word = text_find_word("True False None", ' ', equals + 1);
    const char *key = arena_text(e->arena, setting, equals - setting),
               *value = word < 0 ? equals + 1 : words[word];
    cJSON *parsed;
    TRY_ALLOC(key, error);
    TRY(json_parse(value, (int64_t)strlen(value), "--config", e->arena, &parsed, error));
    const bool is_text = !parsed;
    cJSON_Delete(parsed);
    const cJSON *own = json_member(old, key),
                text = {.type = cJSON_String, .valuestring = (char *)value};
    if (is_text &&
        ((own && !cJSON_IsString(own) && !cJSON_IsNull(own)) || (*value && strchr("[{", *value))))
        return with_hint(fail_usage(error, "--config %s: the value is not JSON", setting), error,
                         "if it is a text, put it in double quotes");
    value = is_text ? json_format(&text, JSON_COMPACT, e->arena) : value;
    TRY_ALLOC(value && json_set(e->settings, key, cJSON_CreateRaw(value)), error);
    return TNSR_OK;
}

static tnsr_status prepare(struct editor *e, const struct configuration *c, tnsr_error *error)
{
    const struct configuration_changes *changes = e->changes;
    TRY(json_own(e->arena, e->settings = cJSON_CreateObject(), error));
    TRY_ALLOC(!changes->unties ||
                  json_set(e->settings, "tie_word_embeddings", cJSON_CreateRaw("false")),
              error);
    for (int i = 0; i < changes->settings.count; i++)
        TRY(add_setting(e, c->json, changes->settings.items[i], error));
    snprintf(e->vocabularies[0], sizeof *e->vocabularies, "%" PRId64, changes->old_vocabulary);
    snprintf(e->vocabularies[1], sizeof *e->vocabularies, "%" PRId64, changes->vocabulary);
    /* That of a quantised model is the one that it is run in. */
    if (changes->dtype && (!c->quantisation || changes->drops_quantisation)) {
        e->dtype = arena_printf(e->arena, "\"%s\"", changes->dtype);
        TRY_ALLOC(e->dtype, error);
    }
    return TNSR_OK;
}

tnsr_status configuration_edit(const struct configuration *configuration,
                               const struct configuration_changes *changes, struct arena *arena,
                               const char **text, tnsr_error *error)
{
    const char *old = configuration->text ? configuration->text : "{}\n";
    struct editor e = {changes, .arena = arena};
    char *new = NULL;
    size_t size;
    if (configuration->text && !configuration->json)
        return fail_data(error, "%s: it is not a JSON object, so it cannot be changed",
                         configuration->path);
    TRY(prepare(&e, configuration, error));
    e.out = open_memstream(&new, &size);
    TRY_ALLOC(e.out, error);
    put(&e, old, strchr(old, '{'));
    fputs(edit_object(&e, strchr(old, '{'), 0), e.out);
    *text = fclose(e.out) == 0 ? arena_text(arena, new, (int64_t)size) : NULL;
    free(new);
    TRY_ALLOC(*text, error);
    return TNSR_OK;
}
