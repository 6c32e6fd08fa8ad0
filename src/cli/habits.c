/* What people type from habit, and the line that does what they meant. */
#include <ctype.h>

#include "command.h"
#include "expr/calls/function.h"
#include "expr/parse.h"

enum { LINE = 400 };

/* Other tools' commands: the words, and what stands before and after their arguments in tnsr. */
static const char *const commands[][3] = {
    {"ls list describe inspect header shape ncdump h5ls sinfo", "info", ""},
    {"stats stat summary infon", "info", " --stats"},
    {"hash checksum", "info", " --hash"},
    {"cat print head dump view h5dump", "show", ""},
    {"plot", "show", " --plot"},
    {"hist", "show", " --hist"},
    {"heatmap imshow map", "show", " --heatmap"},
    {"cmp compare allclose", "diff", ""},
    {"cp copy save export extract slice cast astype quantize quantise", "convert", ""},
    {"join concatenate", "concat", ""},
    {"stack", "concat", " --stack"},
    {"transpose", "reshape", " --transpose"},
    {"squeeze", "reshape", " --squeeze"},
    {"new make", "create", ""},
    {"run op eval calc compute apply expr", "run-op", ""},
    {"gpu gpus", "devices", ""},
    {"version -V -v", "--version", ""},
};

static const char *const options[][2] = {{"--out --outfile", "--output"}, {"--format", "--to"},
                                         {"--dim --dims", "--axis"},      {"--type", "--dtype"},
                                         {"--histogram", "--hist"},       {"--size", "--shape"}};

/* Quoted for a shell, where it needs that. */
static void append_word(char line[LINE], const char *before, const char *word)
{
    const char *at = word;
    while (isalnum((unsigned char)*at) || (*at && strchr("-_./:=,@%+", *at)))
        at++;
    const char *quote = *at || !*word ? "'" : "";
    text_append(line, LINE, " %s%s", before, quote);
    for (at = word; *at; at++)
        text_append(line, LINE, *at == '\'' ? "%c\\''" : "%c", *at);
    text_append(line, LINE, "%s", quote);
}

/* A header may be a secret, so the line ends before it. */
static void append_words(char line[LINE], struct words words)
{
    for (int i = 0; i < words.count && !text_starts_with(words.items[i], "--header"); i++)
        append_word(line, "", words.items[i]);
}

static struct words after_first(struct words words)
{
    return (struct words){words.items + 1, words.count - 1};
}

static bool is_file(const char *word)
{
    return ref_file_length(word) || ref_folder_length(word) || strstr(word, "://");
}

bool habits_is_expression(const char *word)
{
    return !is_file(word) && word[strcspn(word, "+*/^@([<>= ")];
}

/* The next name in an expression that must be an operand: no function, attribute or keyword. */
static const char *next_operand(const char *text, const char *at, int *length)
{
    for (; *at; at += *length ? *length : 1) {
        char name[32] = "";
        *length = parse_name_length(at);
        text_append(name, sizeof name, "%.*s", *length, at);
        const char *next = at + *length + strspn(at + *length, " ");
        bool is_known =
            !*length || (at > text && (strchr(".'\"", at[-1]) || isdigit((unsigned char)at[-1]))) ||
            *next == '(' || (*next == '=' && next[1] != '=') ||
            text_find_word("np pi nan inf None True False and or not if else", ' ', name) >= 0;
        for (const char *old = text; !is_known && old < at; old += max64(parse_name_length(old), 1))
            is_known = parse_name_length(old) == *length && strncmp(old, at, (size_t)*length) == 0;
        if (!is_known)
            return at;
    }
    return NULL;
}

void habits_hint_expression(const char *expression, struct words operands, const char *output,
                            tnsr_error *error)
{
    char line[LINE] = "";
    const char *name = expression;
    int length = 0, first_option = 0;
    append_word(line, "", expression);
    while (first_option < operands.count &&
           (operands.items[first_option][0] != '-' || !operands.items[first_option][1]))
        first_option++;
    for (int i = 0; i < first_option; i++) {
        char prefix[40] = "";
        name = name && strlen(expression) < LINE ? next_operand(expression, name + length, &length)
                                                 : NULL;
        if (!ref_name_length(operands.items[i]))
            text_append(prefix, sizeof prefix, "%.*s=", name ? length : 4, name ? name : "NAME");
        append_word(line, prefix, operands.items[i]);
    }
    append_words(line,
                 (struct words){operands.items + first_option, operands.count - first_option});
    if (output)
        append_word(line, "-o ", output);
    error_hint(error, "write: tnsr run-op -e%s", line);
}

static void hint_line(const char *const command[3], struct words rest, tnsr_error *error)
{
    char line[LINE] = "";
    if (strcmp(command[1], "run-op") == 0 && rest.count && habits_is_expression(rest.items[0])) {
        habits_hint_expression(rest.items[0], after_first(rest), NULL, error);
        return;
    }
    /* As in cp, the second of two is the output. */
    if (strcmp(command[1], "convert") == 0 && rest.count == 2 && rest.items[1][0] != '-') {
        append_word(line, "", rest.items[0]);
        append_word(line, "-o ", rest.items[1]);
    } else {
        append_words(line, rest);
    }
    error_hint(error, "write: tnsr %s%s%s", command[1], line, command[2]);
}

bool habits_hint_command(struct words words, tnsr_error *error)
{
    const char *word = words.items[0], *command = NULL;
    for (int i = 0; i < COUNT_OF(commands); i++) {
        if (text_find_word(commands[i][0], ' ', word) >= 0) {
            hint_line(commands[i], after_first(words), error);
            return true;
        }
    }
    if (text_find_word("zeros ones full arange linspace eye uniform normal randint", ' ', word) >=
        0)
        command = "create";
    else if (function_find(NULL, word) || habits_is_expression(word) || strcmp(word, "-e") == 0)
        command = "run-op";
    else if (is_file(word) || strchr(word, '.'))
        command = "info";
    for (int i = 1; command && strcmp(command, "info") == 0 && i < words.count; i++) {
        if (text_find_word("--plot --hist --heatmap --all", ' ', words.items[i]) >= 0)
            command = "show";
        else if (strcmp(words.items[i], "-o") == 0)
            command = "convert";
    }
    if (command)
        hint_line((const char *const[]){"", command, ""}, words, error);
    return command != NULL;
}

const char *habits_option(const char *name)
{
    for (int i = 0; i < COUNT_OF(options); i++)
        if (text_find_word(options[i][0], ' ', name) >= 0)
            return options[i][1];
    return NULL;
}

/* The pattern is what the names have in common at both ends. */
void habits_hint_whole_files(struct words files, const char *output, tnsr_error *error)
{
    const char *first = files.items[0];
    size_t head = strlen(first), tail = head, shortest = head;
    char pattern[LINE] = "", joined[LINE] = "", merged[LINE] = "";
    for (int i = 1; i < files.count; i++) {
        const char *own = files.items[i];
        shortest = (size_t)min64((int64_t)shortest, (int64_t)strlen(own));
        while (strncmp(first, own, head) != 0)
            head--;
        while (!text_ends_with(own, first + strlen(first) - tail))
            tail--;
    }
    tail = (size_t)min64((int64_t)tail, (int64_t)(shortest - head));
    text_append(pattern, LINE, "%.*s*%s", (int)head, first, first + strlen(first) - tail);
    append_word(joined, "", pattern);
    append_words(merged, (struct words){files.items, (int)min64(files.count, 2)});
    text_append(merged, LINE, "%s", files.count > 2 ? " ..." : "");
    append_word(joined, "-o ", output ? output : "FILE");
    append_word(merged, "-o ", output ? output : "FILE");
    error_hint(error, "to join every tensor of the files: tnsr convert%s", joined);
    error_hint(error, "to put unlike tensors into one file: tnsr convert%s", merged);
}
