/* Decides which line breaks end statements. */
#include <ctype.h>

#include "base/text.h"
#include "expr/syntax/parser.h"

static const char BLANKS[] = " \t\r\n";

/* A dot does so only in a number, such as 2. */
static bool ends_value(const char *text, const char *last)
{
    if (*last == '.')
        return last > text && isdigit((unsigned char)last[-1]);
    return isalnum((unsigned char)*last) || (unsigned char)*last >= 0x80 ||
           strchr("_)]}'\"", *last);
}

/* Blanks out comments, and the line breaks that follow a backslash. A lone CR is a line break. */
static void remove_comments(char *text)
{
    for (char *at = text; *at; at += *at != '\0') {
        size_t length = 0;
        if (*at == '"' || *at == '\'')
            at += scan_quoted(at) - at;
        else if (*at == '#')
            length = strcspn(at, "\r\n");
        else if (*at == '\r' && at[1] != '\n')
            *at = '\n';
        else if (*at == '\\' && at[1 + (at[1] == '\r')] == '\n')
            length = 2 + (at[1] == '\r');
        memset(at, ' ', length);
    }
}

/* Leaves the line breaks that stand between a value and what could begin a statement. Says whether
 * one of them must, as what follows could not go on with an expression. */
static bool join_lines(char *text)
{
    bool must = false;
    const char *last = text;
    int64_t depth = 0;
    for (char *at = text; *at; at += *at != '\0') {
        if (*at == '"' || *at == '\'')
            at += scan_quoted(at) - at;
        depth +=
            (*at == '(' || *at == '[' || *at == '{') - (*at == ')' || *at == ']' || *at == '}');
        if (*at == '\n') {
            const size_t length = strspn(at, BLANKS);
            const char *next = at + length;
            const bool begins = parse_name_length(next) ||
                                isdigit((unsigned char)next[*next == '.']) ||
                                (*next && strchr("~{'\"", *next));
            const bool stays = depth == 0 && ends_value(text, last) &&
                               (begins || (*next && strchr("+-([", *next)));
            memset(at + stays, ' ', length - stays);
            must |= stays && begins;
        }
        if (!strchr(BLANKS, *at))
            last = at;
    }
    return must;
}

/* Whether each statement but the last is one assignment, if no line break ends any. */
static bool reads_as_one_line(const char *text)
{
    for (const char *at = text, *end;; at = end + 1) {
        int assignments = 0;
        for (end = scan_until(at, "=;"); *end == '='; end = scan_until(end + 1, "=;"))
            assignments += end[1] != '=' && (end == text || !strchr("<>!=", end[-1]));
        if (*end != ';' || !end[strspn(end, "; \t\r\n")])
            return assignments == 0;
        if (assignments != 1)
            return false;
    }
}

/* A line that begins with + - ( or [ is a statement, as in Python. But a text that is whole without
 * its line breaks is read that way, so that a long sum can be wrapped. */
char *lines_prepare(struct graph *graph, const char *text)
{
    static const char order_mark[] = "\xef\xbb\xbf";
    char *copy = graph_alloc(graph, (int64_t)strlen(text) + 1, 1);
    if (!copy)
        return NULL;
    memcpy(copy, text, strlen(text) + 1);
    if (text_starts_with(copy, order_mark))
        memset(copy, ' ', strlen(order_mark));
    remove_comments(copy);
    if (join_lines(copy) || !reads_as_one_line(copy))
        return copy;
    for (char *at = copy; *at; at += *at != '\0') {
        if (*at == '"' || *at == '\'')
            at += scan_quoted(at) - at;
        else if (*at == '\n')
            *at = ' ';
    }
    return copy;
}
