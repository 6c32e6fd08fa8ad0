/* A table's lines and their cells. */
#include "base/sizes.h"
#include "base/text.h"
#include "formats/text/table.h"

#define NO_BREAK_SPACE "\xc2\xa0"
#define MINUS_SIGN "\xe2\x88\x92"

static bool is_blank(char character, char separator)
{
    return character == ' ' || (character == '\t' && separator != '\t') || character == '\f' ||
           character == '\x1a';
}

static char *trim(char *start, char *end)
{
    while (start < end &&
           (is_blank(*start, 0) || (end - start > 1 && memcmp(start, NO_BREAK_SPACE, 2) == 0)))
        start += is_blank(*start, 0) ? 1 : 2;
    while (end > start &&
           (is_blank(end[-1], 0) || (end - start > 1 && memcmp(end - 2, NO_BREAK_SPACE, 2) == 0)))
        end -= is_blank(end[-1], 0) ? 1 : 2;
    *end = '\0';
    return start;
}

/* Within quotes, two stand for one. */
static char *find_closing_quote(const char *at)
{
    char *quote = strchr(at, '"');
    while (quote && quote[1] == '"')
        quote = strchr(quote + 2, '"');
    return quote;
}

static char *undouble_quotes(char *cell)
{
    char *to = cell;
    for (const char *from = cell; (*to++ = *from); from++)
        from += from[0] == '"' && from[1] == '"';
    return cell;
}

char *next_cell(char **at, char separator)
{
    char *start = *at;
    while (is_blank(*start, separator))
        start++;
    char *closing = *start == '"' ? find_closing_quote(start + 1) : NULL,
         *end = closing ? closing : start;
    end = separator == ' ' ? end + strcspn(end, " \t") : strchrnul(end, separator);
    *at = *end && (separator != ' ' || end[strspn(end, " \t")]) ? end + 1 : NULL;
    const bool quoted = closing && closing + 1 + strspn(closing + 1, " ") >= end;
    char *cell = quoted ? undouble_quotes(trim(start + 1, closing)) : trim(start, end);
    if (*cell == MINUS_SIGN[0] && text_starts_with(cell, MINUS_SIGN))
        *(cell += 2) = '-';
    return cell;
}

/* A spreadsheet's #N/A or #DIV/0! is a cell, and no comment. */
bool is_comment(const char *line)
{
    static const char *const errors[] = {"#N/A",  "#DIV/0!", "#VALUE!", "#REF!",
                                         "#NUM!", "#NAME?",  "#NULL!"};
    line += strspn(line, " ");
    for (int i = 0; *line == '#' && i < COUNT_OF(errors); i++)
        if (text_starts_with(line, errors[i]))
            return false;
    return *line == '#';
}

void strip_comment(char *line)
{
    char *hash = strchr(line, '#');
    while (hash && !((hash == line || is_blank(hash[-1], 0)) && is_comment(hash)))
        hash = strchr(hash + 1, '#');
    if (hash)
        *hash = '\0';
}

/* Whether the line ends within quotes, given whether it begins so. */
static bool ends_in_quotes(const char *at, char separator, bool is_quoted)
{
    for (;; at++) {
        while (!is_quoted && is_blank(*at, separator))
            at++;
        const bool has_quote = is_quoted || *at == '"';
        if (has_quote)
            at = find_closing_quote(at + !is_quoted);
        if (has_quote && !at)
            return true;
        is_quoted = false;
        at = separator == ' ' ? strpbrk(at, " \t") : strchr(at, separator);
        if (!at)
            return false;
    }
}

tnsr_status next_record(struct text_source *source, char separator, char **record, int64_t *number,
                        tnsr_error *error)
{
    enum { MOST_QUOTED_BYTES = 1 << 20 };
    struct spool *joined = source->joined;
    TRY(text_source_line(source, record, error));
    *number = source->line;
    if (!*record || !strchr(*record, '"') || is_comment(*record) ||
        !ends_in_quotes(*record, separator, false))
        return TNSR_OK;
    const int64_t limit = (int64_t)strlen(*record) + MOST_QUOTED_BYTES;
    joined->size = 0;
    do {
        TRY(spool_append(joined, *record, (int64_t)strlen(*record), error));
        TRY(spool_append(joined, "\n", 1, error));
        TRY(text_source_line(source, record, error));
        if (!*record || joined->size > limit)
            return fail_data(
                error, "%s: line %" PRId64 ": a quote is not closed, within the limit of 1 MiB",
                source->path, *number);
    } while (ends_in_quotes(*record, separator, true));
    TRY(spool_append(joined, *record, (int64_t)strlen(*record) + 1, error));
    *record = joined->bytes.memory;
    return TNSR_OK;
}

tnsr_status next_line(struct text_table *table, char **line, tnsr_error *error)
{
    do {
        TRY(text_source_line(table->source, line, error));
        if (*line && (*line)[strspn(*line, " ")] == '\0')
            table->blank_line = table->source->line;
        if (*line)
            strip_comment(*line);
    } while (*line && (*line)[strspn(*line, " \t\f\x1a")] == '\0' && !strchr(*line, '\t'));
    return TNSR_OK;
}

void note_skipped(struct text_table *table, int64_t line, const char *why)
{
    if (table->skipped_count++ < MOST_TEXT_WARNINGS)
        table->skipped[table->skipped_count - 1] = (struct skipped){line, why};
}
