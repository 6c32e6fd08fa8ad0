/* Reads and prints the parameters of a function's row. */
#include "expr/calls/signature.h"

#include <assert.h>

#include "base/sizes.h"
#include "base/text.h"
#include "expr/calls/function.h"

static const struct {
    const char *word;
    enum parameter_type type;
    bool takes_names;
} types[] = {{"axes", PARAMETER_INTEGERS, true},
             {"axis", PARAMETER_INTEGER, true},
             {"number", PARAMETER_NUMBER},
             {"int", PARAMETER_INTEGER},
             {"ints", PARAMETER_INTEGERS},
             {"text", PARAMETER_TEXT},
             {"dtype", PARAMETER_DTYPE},
             {"tensors", PARAMETER_TENSORS},
             {"any", PARAMETER_ANY}};

/* Ends the text at the mark, and gives what follows it; or NULL. */
static char *split_at(char *text, char mark)
{
    char *found = strchr(text, mark);
    if (found)
        *found++ = '\0';
    return found;
}

static struct parameter read_parameter(char *text)
{
    struct parameter parameter = {.takes_rest = *text == '*', .fallback = split_at(text, '=')};
    parameter.takes_none =
        split_at(text, '?') || (parameter.fallback && strcmp(parameter.fallback, "None") == 0);
    parameter.choices = split_at(text, ':');
    parameter.aliases = split_at(text, '/');
    parameter.name = text + parameter.takes_rest;
    if (!parameter.choices) {
        parameter.type = parameter.takes_rest ? PARAMETER_TENSORS : PARAMETER_TENSOR;
        return parameter;
    }
    parameter.type = PARAMETER_CHOICE;
    for (int i = 0; i < COUNT_OF(types) && parameter.type == PARAMETER_CHOICE; i++) {
        if (strcmp(parameter.choices, types[i].word) == 0) {
            parameter.type = types[i].type;
            parameter.takes_names = types[i].takes_names;
        }
    }
    return parameter;
}

void signature_read(struct signature *signature, const struct function *function)
{
    const size_t length = strlen(function->parameters);
    assert(length < sizeof signature->text);
    memcpy(signature->text, function->parameters, length + 1);
    signature->count = 0;
    for (char *at = signature->text, *end; at && *at; at = end ? end + 2 : NULL) {
        assert(signature->count < MAX_PARAMETERS);
        end = strstr(at, ", ");
        if (end)
            *end = '\0';
        signature->parameters[signature->count++] = read_parameter(at);
    }
}

struct signature_text function_signature(const struct function *function)
{
    struct signature_text out = {""};
    struct signature signature;
    signature_read(&signature, function);
    text_append(out.text, sizeof out.text, "%s(", function->name);
    for (int i = 0; i < signature.count; i++) {
        const struct parameter *parameter = &signature.parameters[i];
        const bool is_starred = parameter->takes_rest && parameter->type == PARAMETER_TENSORS;
        text_append(out.text, sizeof out.text, "%s%s%s", i ? ", " : "", is_starred ? "*" : "",
                    parameter->name);
        if (parameter->fallback && !is_starred)
            text_append(out.text, sizeof out.text, "=%s", parameter->fallback);
    }
    text_append(out.text, sizeof out.text, ")");
    return out;
}
