/* The words of an expression: names, symbols, numbers and quoted text. */
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"
#include "expr/axes/calendar.h"
#include "expr/calls/apply.h"
#include "expr/syntax/parser.h"

int parse_name_length(const char *text)
{
    int length = 0;
    while (text[length] == '_' || (unsigned char)text[length] >= 0x80 ||
           isalpha((unsigned char)text[length]) ||
           (length > 0 && isdigit((unsigned char)text[length])))
        length++;
    return length;
}

const char *parser_here(struct parser *p)
{
    return p->at += strspn(p->at, " \t\r");
}

struct node *parser_blame(struct parser *p, const char *spot, struct node *node)
{
    if (!node && !p->spot)
        p->spot = spot;
    return node;
}

bool parser_accept(struct parser *p, const char *symbol)
{
    if (!text_starts_with(parser_here(p), symbol))
        return false;
    p->at += strlen(symbol);
    return true;
}

bool parser_accept_word(struct parser *p, const char *word)
{
    if (!text_starts_with(parser_here(p), word))
        return false;
    const char *after = p->at + strlen(word);
    return !parse_name_length(after) && !isdigit((unsigned char)*after) && parser_accept(p, word);
}

struct node *parser_unexpected(struct parser *p, const char *wanted)
{
    const char *at = parser_here(p);
    const int length = (int)max64(parse_name_length(at), 1);
    if (*at == '\n')
        (void)graph_fail(p->graph, "expected %s, but the line ends", wanted);
    else if (*at)
        (void)graph_fail(p->graph, "expected %s, but found '%.*s'", wanted, length, at);
    else
        (void)graph_fail(p->graph, "expected %s, but the text ends", wanted);
    if (text_starts_with(at, "and ") || text_starts_with(at, "or "))
        error_hint(p->graph->error, "use & and | on comparisons in parentheses");
    return parser_blame(p, at, NULL);
}

bool parser_expect(struct parser *p, const char *symbol)
{
    char quoted[8] = "";
    if (parser_accept(p, symbol))
        return true;
    text_append(quoted, sizeof quoted, "'%s'", symbol);
    return parser_unexpected(p, quoted);
}

char *parser_take_name(struct parser *p)
{
    const int length = parse_name_length(parser_here(p));
    char *name =
        length ? graph_alloc(p->graph, length + 1, 1) : (char *)parser_unexpected(p, "a name");
    if (name)
        copy_bytes(name, p->at, length);
    p->at += length;
    return name;
}

bool parser_at_keyword(struct parser *p)
{
    const char *after = parser_here(p) + parse_name_length(parser_here(p));
    if (after == p->at)
        return false;
    after += strspn(after, " \t\r");
    return after[0] == '=' && after[1] != '=';
}

bool parser_make_room(struct parser *p, void *array_pointer, int count, size_t size)
{
    if (arena_grow(p->graph->arena, array_pointer, count, size))
        return true;
    (void)fail_memory(p->graph->error);
    return false;
}

bool parser_spend(struct parser *p, int64_t bytes)
{
    p->repeated_bytes += bytes;
    if (p->repeated_bytes <= PARSE_MAX_LENGTH || p->is_formula)
        return true;
    return graph_fail(p->graph,
                      "with its loops written out, it is longer than the limit of %d bytes",
                      PARSE_MAX_LENGTH);
}

const char *scan_quoted(const char *at)
{
    const char quote = *at++;
    for (; *at && *at != quote; at++)
        at += *at == '\\' && at[1];
    return at;
}

const char *scan_until(const char *at, const char *stops)
{
    for (int64_t depth = 0; *at; at += *at != '\0') {
        const bool closes = *at == ')' || *at == ']' || *at == '}';
        if (depth == 0 && (closes || strchr(stops, *at)))
            break;
        depth += (*at == '(' || *at == '[' || *at == '{') - closes;
        if (*at == '"' || *at == '\'')
            at = scan_quoted(at);
    }
    return at;
}

char *parse_quoted(struct parser *p)
{
    const char quote = *parser_here(p);
    if (quote != '"' && quote != '\'')
        return (char *)parser_unexpected(p, "a name in quotes");
    const char *end = scan_quoted(p->at++);
    char *key = graph_alloc(p->graph, end - p->at + 1, 1);
    for (char *to = key; key && p->at < end; *to++ = *p->at++)
        p->at += *p->at == '\\' && strchr("\\\"'", p->at[1]);
    if (key && !*end)
        return (char *)parser_unexpected(p, "the closing quote");
    p->at += key != NULL;
    return key;
}

static struct node *parse_plain_number(struct parser *p)
{
    const char *start = p->at, *end;
    const double real = text_to_double(start, &end);
    /* The point in 30..60 is not the number's. */
    end -= end[-1] == '.' && *end == '.';
    const int letter = start[0] == '0' ? tolower((unsigned char)start[1]) : 0;
    int base;
    if (letter == 'x')
        base = 16;
    else if (letter == 'b')
        base = 2;
    else if (letter == 'o')
        base = 8;
    else
        base = 10;
    errno = 0;
    const unsigned long long whole =
        strtoull(start + (base == 2 || base == 8 ? 2 : 0), (char **)&p->at, base);
    const bool is_integer = p->at >= end && errno == 0;
    if (!is_integer)
        p->at = end;
    if (isinf(real))
        return graph_fail(p->graph, "the number is too large for f64");
    struct node *number = is_integer ? graph_integer(p->graph, whole) : graph_float(p->graph, real);
    if (*p->at != 'j')
        return number;
    p->at++;
    return apply_operator(p->graph, "complex", graph_float(p->graph, 0), number);
}

/* 2007-03-15 and 2007-03, which nobody writes for a subtraction. */
static bool is_date(const char *text)
{
    const char *end = text;
    struct date date;
    if (strspn(text, "0123456789") != 4 || !date_parse(&end, &date) || date.month > 12)
        return false;
    return date.precision == TO_MONTH ? text[5] == '0' && end == text + 7 : end >= text + 10;
}

/* 1_000 is read from a copy without the underscores. */
struct node *parse_number(struct parser *p)
{
    char plain[128];
    const char *places[sizeof plain], *at = p->at;
    if (is_date(at)) {
        (void)graph_fail(p->graph, "a date is no number");
        error_hint(p->graph->error, "look it up, as in x[time=2007-03..2007-06]; for a "
                                    "subtraction, put spaces round the -");
        return NULL;
    }
    if (at[strspn(at, "0123456789.xXoObBabcdefABCDEF")] != '_')
        return parse_plain_number(p);
    size_t length = 0;
    for (; *at && length < sizeof plain - 1; at++) {
        at += *at == '_' && isxdigit((unsigned char)at[-1]) && isxdigit((unsigned char)at[1]);
        places[length] = at;
        plain[length++] = *at;
    }
    places[length] = at;
    plain[length] = '\0';
    p->at = plain;
    struct node *number = parse_plain_number(p);
    p->at = places[p->at - plain];
    return number;
}
