/* Prints a command's help from its tables of options: in a screen for -h, or all of it in groups.
 */
#include "command.h"

static void print_lines(const char *first_prefix, const char *prefix, const char *lines)
{
    for (const char *line = lines; *line; line += *line == '\n') {
        const int length = (int)strcspn(line, "\n");
        printf("%s%.*s\n", line == lines ? first_prefix : prefix, length, line);
        line += length;
    }
}

static void print_option(const struct option *option)
{
    char left[64];
    snprintf(left, sizeof left, "%s%s%s %s", option->short_name ? option->short_name : "",
             option->short_name ? ", " : "", option->name, option->value ? option->value : "");
    printf("  %-22s %s\n", left, option->help);
}

static void print_groups(const struct option *const *options, int count)
{
    const char *groups[MAX_OPTIONS], *group = "Options";
    for (int i = 0; i < count; i++)
        groups[i] = group = options[i]->group ? options[i]->group : group;
    for (int i = 0; i < count; i++) {
        group = groups[i];
        if (!group)
            continue;
        printf("\n%s:\n", group);
        for (int k = i; k < count; k++) {
            if (!groups[k] || strcmp(groups[k], group) != 0)
                continue;
            print_option(options[k]);
            groups[k] = NULL;
        }
    }
}

void help_print(const struct command *command, enum help help)
{
    const struct option *options[MAX_OPTIONS];
    int own_count;
    const int count = arguments_list_options(command, options, &own_count);
    printf("tnsr %s: %s\n\n", command->name, command->summary);
    print_lines("Usage: tnsr ", "       tnsr ", command->usage);
    if (help == HELP_FULL)
        print_groups(options, count);
    else
        putchar('\n');
    for (int i = 0; help == HELP_BRIEF && i < count; i++)
        if (text_find_word(command->usual, ' ', options[i]->name) >= 0)
            print_option(options[i]);
    puts("\nExamples:");
    print_lines("  ", "  ", command->examples);
    printf("\n%s man tnsr-%s.\n",
           help == HELP_FULL ? "The full reference is" : "--help lists all the options; see also",
           command->name);
}
