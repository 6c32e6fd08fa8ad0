/* Reads adapter_config.json, whose patterns are Python's regular expressions. */
#include <ctype.h>
#include <math.h>
#include <regex.h>

#include "base/text.h"
#include "input/models/lora.h"

enum { LONGEST_EXPRESSION = 1000, MOST_REPEATS = 12, DEEPEST_GROUP = 4 };

/* Those that are read here, and those that do not bear on a merge. Any other must be switched off.
 */
static const char known_keys[] =
    "peft_type r lora_alpha rank_pattern alpha_pattern use_rslora use_dora fan_in_fan_out bias "
    "lora_bias modules_to_save ensure_weight_tying init_lora_weights auto_mapping "
    "base_model_name_or_path revision task_type inference_mode peft_version target_modules "
    "exclude_modules lora_dropout layers_to_transform layers_pattern megatron_core "
    "qalora_group_size runtime_config eva_config merge_weights";

struct lora_pattern {
    const char *key;
    size_t length;
    regex_t *expression; /* NULL where dots are its only special characters */
    double value;
};

struct translation {
    const char *at;
    char *to;
    int repeats, depth;
    bool is_in_class;
};

static bool translate_escape(struct translation *t)
{
    const char own = *t->at;
    t->at += own != '\0';
    if (own == 'd' || own == 'w') {
        t->to = stpcpy(t->to, t->is_in_class ? "" : "[");
        t->to = stpcpy(t->to, own == 'd' ? "0-9" : "[:alnum:]_");
        t->to = stpcpy(t->to, t->is_in_class ? "" : "]");
        return true;
    }
    if (!t->is_in_class && own && strchr(".[]()*+?{}|^$\\", own))
        *t->to++ = '\\';
    *t->to++ = own;
    return ispunct((unsigned char)own) && !(t->is_in_class && strchr("[]\\^-", own));
}

/* regcomp copies what is repeated, so a count may only be small, and follow one character. */
static bool translate_repeat(struct translation *t, char own)
{
    if (own == '{') {
        const size_t length = strspn(t->at, "0123456789,");
        if (t->to[-2] == ')' || t->at[length] != '}' ||
            !(length == 1 || (length < 4 && t->at[1] == ',')))
            return false;
        t->to = mempcpy(t->to, t->at, length + 1);
        t->at += length + 1;
    }
    t->at += *t->at == '?'; /* a lazy one matches the same names */
    return ++t->repeats <= MOST_REPEATS && !(*t->at && strchr("*+?{", *t->at));
}

/* Into POSIX's. False for what that would read otherwise, and past the limits. */
static bool translate(struct translation *t)
{
    for (bool is_fine = true; is_fine;) {
        const char own = *t->at++;
        if (own == '\0')
            return t->depth == 0 && !t->is_in_class;
        if (own == '\\') {
            is_fine = translate_escape(t);
            continue;
        }
        *t->to++ = own;
        if (t->is_in_class || own == '[') {
            is_fine = !(t->is_in_class && own == '[') && !(own == '[' && *t->at == ']');
            t->is_in_class = own != ']';
        } else if (own == '(') {
            t->at += text_starts_with(t->at, "?:") ? 2 : 0;
            is_fine = ++t->depth <= DEEPEST_GROUP && *t->at != '?';
        } else if (own == ')') {
            is_fine = --t->depth >= 0;
        } else if (own == '^' || own == '$') {
            is_fine = t->depth == 0 && ++t->repeats <= MOST_REPEATS;
        } else if (strchr("*+?{", own)) {
            is_fine = translate_repeat(t, own);
        }
    }
    return false;
}

static void free_expression(void *expression)
{
    regfree(expression);
}

/* A pattern matches the whole name, or all that follows one of its dots. */
static tnsr_status compile(struct lora_pattern *pattern, const char *label, struct arena *arena,
                           tnsr_error *error)
{
    char text[7 * LONGEST_EXPRESSION];
    struct translation t = {pattern->key, stpcpy(text, "^(.*\\.)?(")};
    pattern->expression = ARENA_NEW(arena, regex_t, 1);
    TRY_ALLOC(pattern->expression, error);
    if (pattern->length > LONGEST_EXPRESSION || !translate(&t) || !stpcpy(t.to, ")$") ||
        regcomp(pattern->expression, text, REG_EXTENDED | REG_NOSUB) != 0)
        return fail_data(error, "%s: tnsr does not understand the pattern '%.200s'", label,
                         pattern->key);
    return arena_defer(arena, free_expression, pattern->expression, error);
}

static bool matches(const struct lora_pattern *pattern, const char *module, size_t length)
{
    if (pattern->expression)
        return regexec(pattern->expression, module, 0, NULL, 0) == 0;
    if (pattern->length > length)
        return false;
    const char *tail = module + length - pattern->length;
    bool does = tail == module || tail[-1] == '.';
    for (size_t i = 0; does && i < pattern->length; i++)
        does = pattern->key[i] == '.' || pattern->key[i] == tail[i];
    return does;
}

double lora_number_of(const struct lora_number *number, const char *module)
{
    const size_t length = strlen(module);
    for (int i = 0; i < number->count; i++)
        if (matches(&number->patterns[i], module, length))
            return number->patterns[i].value;
    return number->usual;
}

static tnsr_status refuse(const cJSON *item, const char *label, struct arena *arena,
                          tnsr_error *error)
{
    const char *value = json_format(item, JSON_COMPACT_SAFE, arena);
    TRY_ALLOC(value, error);
    return with_hint(fail_data(error, "%s: tnsr cannot merge an adapter whose %.100s is %.200s",
                               label, item->string, value),
                     error, "merge it with peft");
}

static tnsr_status read_value(const cJSON *item, double *value, const char *label,
                              struct arena *arena, tnsr_error *error)
{
    long double read;
    if (!cJSON_IsRaw(item) || !json_read_number(item, &read) || !isfinite((double)read))
        return refuse(item, label, arena, error);
    *value = (double)read;
    return TNSR_OK;
}

static bool is_off(const cJSON *item)
{
    return !item || cJSON_IsNull(item) || cJSON_IsFalse(item) ||
           ((cJSON_IsObject(item) || cJSON_IsArray(item)) && !item->child);
}

static tnsr_status read_number(struct lora_number *number, const cJSON *usual,
                               const cJSON *patterns, const char *label, struct arena *arena,
                               tnsr_error *error)
{
    int expressions = 0;
    number->usual = 8;
    if (usual)
        TRY(read_value(usual, &number->usual, label, arena, error));
    if (is_off(patterns))
        return TNSR_OK;
    if (!cJSON_IsObject(patterns))
        return refuse(patterns, label, arena, error);
    for (const cJSON *item = patterns->child; item; item = item->next) {
        const bool is_expression = strpbrk(item->string, "[]()*+?{}|^$\\") != NULL;
        expressions += is_expression;
        if (number->count == LORA_MAX_PATTERNS || expressions > LORA_MAX_EXPRESSIONS)
            return fail_data(error, "%s: its %s is past the limit of %d names, or %d expressions",
                             label, patterns->string, LORA_MAX_PATTERNS, LORA_MAX_EXPRESSIONS);
        TRY_ALLOC(ARENA_GROW(arena, number->patterns, number->count), error);
        struct lora_pattern *pattern = &number->patterns[number->count++];
        *pattern = (struct lora_pattern){item->string, strlen(item->string)};
        TRY(read_value(item, &pattern->value, label, arena, error));
        if (is_expression)
            TRY(compile(pattern, label, arena, error));
    }
    return TNSR_OK;
}

static bool is_understood(const cJSON *item)
{
    const char *key = item->string, *text = cJSON_IsString(item) ? item->valuestring : "";
    if (strcmp(key, "peft_type") == 0)
        return strcmp(text, "LORA") == 0;
    /* The other beginnings change the base model too. */
    if (strcmp(key, "init_lora_weights") == 0)
        return cJSON_IsBool(item) || text_find_word("gaussian eva orthogonal", ' ', text) >= 0;
    if (strcmp(key, "bias") == 0)
        return text_find_word("none all lora_only", ' ', text) >= 0;
    if (text_find_word("use_rslora use_dora fan_in_fan_out", ' ', key) >= 0)
        return is_off(item) || cJSON_IsTrue(item);
    if (strcmp(key, "modules_to_save") == 0)
        return is_off(item) || cJSON_IsArray(item);
    return is_off(item) || text_find_word(known_keys, ' ', key) >= 0;
}

tnsr_status lora_settings_read(struct lora_settings *settings, const cJSON *json, const char *label,
                               struct arena *arena, tnsr_error *error)
{
    const cJSON *saved = json_member(json, "modules_to_save");
    *settings = (struct lora_settings){
        .saved_modules = saved ? saved->child : NULL,
        .is_rank_stabilised = cJSON_IsTrue(json_member(json, "use_rslora")),
        .is_dora = cJSON_IsTrue(json_member(json, "use_dora")),
        .is_transposed = cJSON_IsTrue(json_member(json, "fan_in_fan_out")),
        .trains_biases = text_find_word("all lora_only", ' ', json_member_text(json, "bias")) >= 0,
        .keeps_tie = cJSON_IsTrue(json_member(json, "ensure_weight_tying"))};
    if (!json_member(json, "peft_type"))
        return fail_data(error, "%s: it is not a JSON object with a peft_type", label);
    if (!is_understood(json_member(json, "peft_type")))
        return refuse(json_member(json, "peft_type"), label, arena, error);
    for (const cJSON *item = json->child; item; item = item->next)
        if (!is_understood(item))
            return refuse(item, label, arena, error);
    TRY(read_number(&settings->rank, json_member(json, "r"), json_member(json, "rank_pattern"),
                    label, arena, error));
    return read_number(&settings->alpha, json_member(json, "lora_alpha"),
                       json_member(json, "alpha_pattern"), label, arena, error);
}

/* peft takes each module whose name ends so, even within a word. */
bool lora_saves(const struct lora_settings *settings, const char *name)
{
    for (const cJSON *item = settings->saved_modules; item; item = item->next) {
        const char *module = cJSON_IsString(item) ? item->valuestring : "";
        for (const char *at = name; *module && (at = strstr(at, module)); at++)
            if (at[strlen(module)] == '.')
                return true;
    }
    return false;
}
