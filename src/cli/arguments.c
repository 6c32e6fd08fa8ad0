/* Parses a command's words by its tables of options. */
#include <ctype.h>

#include "command.h"

static const struct option help_option = {
    .name = "--help", .short_name = "-h", .help = "show the usual options, or all"};

int arguments_list_options(const struct command *command, const struct option **options,
                           int *own_count)
{
    int count = 0;
    for (const struct option *option = command->options; option && option->name; option++)
        options[count++] = option;
    *own_count = count;
    for (const struct option *const *table = command->shared; *table; table++)
        for (const struct option *option = *table; option->name; option++)
            options[count++] = option;
    options[count++] = &help_option;
    return count;
}

/* Negative numbers, and REFs to standard input, are arguments. */
static bool is_option(const char *word)
{
    return word[0] == '-' && word[1] && !isdigit((unsigned char)word[1]) &&
           !strchr(".:@[", word[1]) && strcmp(word, "-inf") != 0 && strcmp(word, "-nan") != 0 &&
           strcmp(word, "-pi") != 0;
}

static tnsr_status find_option(struct invocation *invocation, const char *word,
                               struct given_option *given, tnsr_error *error)
{
    const struct command *command = invocation->command;
    const struct option *options[MAX_OPTIONS];
    const char *equals = strchr(word, '=');
    char name[64];
    struct nearest nearest = {.word = name};
    int own_count;
    const int count = arguments_list_options(command, options, &own_count);
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    for (int i = 0; i < count; i++) {
        *given = (struct given_option){.option = options[i],
                                       .fields = i < own_count ? invocation->flags
                                                               : &invocation->settings,
                                       .text = equals ? equals + 1 : NULL};
        if (strcmp(options[i]->name, name) == 0 ||
            (options[i]->short_name && strcmp(options[i]->short_name, name) == 0))
            return TNSR_OK;
    }
    for (int i = 0; i < count; i++)
        nearest_offer(&nearest, options[i]->name);
    for (int i = 0; habits_option(name) && i < count; i++)
        nearest.best =
            strcmp(habits_option(name), options[i]->name) == 0 ? options[i]->name : nearest.best;
    error_set(error, TNSR_ERROR_USAGE, "%s: unknown option '%s'", command->name, name);
    if (!nearest_hint(&nearest, error))
        error_hint(error, "tnsr help %s lists the options", command->name);
    return TNSR_ERROR_USAGE;
}

static tnsr_status check_argument_count(const struct command *command, struct words arguments,
                                        tnsr_error *error)
{
    if (arguments.count >= command->fewest &&
        (command->most < 0 || arguments.count <= command->most))
        return TNSR_OK;
    if (command == &command_reshape && arguments.count == 2 &&
        !ref_file_length(arguments.items[1]) &&
        !arguments.items[1][strspn(arguments.items[1], "0123456789,x-")])
        return with_hint(fail_usage(error, "reshape: unexpected argument '%s'", arguments.items[1]),
                         error, "write: --shape %s", arguments.items[1]);
    return with_hint(arguments.count < command->fewest
                         ? fail_usage(error, "%s: an argument is missing", command->name)
                         : fail_usage(error, "%s: unexpected argument '%s'", command->name,
                                      arguments.items[command->most]),
                     error, "usage: tnsr %.*s", (int)strcspn(command->usage, "\n"), command->usage);
}

/* Options may stand anywhere before a "--". All are found before any value is parsed, so that
 * --help works on a line that has a mistake in one. */
tnsr_status arguments_parse(struct invocation *invocation, char **words, int count,
                            struct arena *arena, tnsr_error *error)
{
    struct words *arguments = &invocation->arguments;
    struct given_option *given = ARENA_NEW(arena, struct given_option, count);
    int given_count = 0;
    bool options_ended = false;
    invocation->settings = settings_default();
    invocation->flags = arena_alloc(arena, 1, invocation->command->flags_size);
    arguments->items = ARENA_NEW(arena, const char *, count);
    TRY_ALLOC(given && invocation->flags && arguments->items, error);
    for (int i = 0; i < count; i++) {
        if (options_ended || !is_option(words[i])) {
            arguments->items[arguments->count++] = words[i];
            continue;
        }
        options_ended = strcmp(words[i], "--") == 0;
        if (options_ended)
            continue;
        struct given_option *next = &given[given_count++];
        TRY(find_option(invocation, words[i], next, error));
        const struct option *option = next->option;
        if (option->value && !next->text && i + 1 < count)
            next->text = words[++i];
        if (!option->value != !next->text)
            return fail_usage(error, "%s: it %s value",
                              option->short_name ? option->short_name : option->name,
                              next->text ? "takes no" : "needs a");
        if (option == &help_option)
            invocation->help = words[i][1] == '-' ? HELP_FULL : HELP_BRIEF;
    }
    if (invocation->help)
        return TNSR_OK;
    TRY(check_argument_count(invocation->command, *arguments, error));
    invocation->settings.arguments = *arguments;
    invocation->settings.options_digest =
        hash_text(options_digest(given, given_count), invocation->command->name);
    TRY(options_apply(given, given_count, arena, error));
    settings_settle_shard(&invocation->settings);
    const struct command *command = invocation->command;
    return command->settle ? command->settle(&invocation->settings, invocation->flags, error)
                           : TNSR_OK;
}
