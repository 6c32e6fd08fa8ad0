/* Cells that hold ISO dates. */
#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "expr/axes/calendar.h"
#include "formats/text/text.h"

/* 2007-03 is its first day. */
static bool read_date(const char *text, struct date *date)
{
    return strspn(text, "0123456789") == 4 && text[4] == '-' && strlen(text) >= strlen("2007-03") &&
           date_parse(&text, date) && !*text && date->month >= 1 && date->month <= 12;
}

bool cell_is_date(const char *text)
{
    return read_date(text, &(struct date){0});
}

bool cell_is_local_date(const char *text)
{
    const size_t first = strspn(text, "0123456789");
    const char mark = text[first];
    const size_t second =
        first && mark && strchr("/.-", mark) ? strspn(text + first + 1, "0123456789") : 0;
    return second >= 1 && second <= 2 && text[first + 1 + second] == mark && !cell_is_date(text);
}

/* It goes in as the number that it would be written as, so whole seconds stay integers. */
tnsr_status cells_add_date(struct cells *cells, const char *text, bool *valid, tnsr_error *error)
{
    struct date date;
    instant start, end;
    char number[48];
    *valid = read_date(text, &date) && date_span(CALENDAR_PROLEPTIC, &date, &start, &end);
    if (!*valid && (!*text || text_find_word("NaT nan NaN NA N/A null NULL", ' ', text) >= 0))
        return cells_add(cells, "", valid, error);
    if (!*valid)
        return TNSR_OK;
    const instant size = start < 0 ? -start : start;
    snprintf(number, sizeof number, "%s%" PRId64, start < 0 ? "-" : "", (int64_t)(size / SECOND));
    if (size % SECOND)
        text_append(number, sizeof number, ".%09" PRId64, (int64_t)(size % SECOND));
    return cells_add(cells, number, valid, error);
}
