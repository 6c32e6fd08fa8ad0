#include "expr/axes/calendar.h"
#include "fuzz.h"

/* A date that is written and read again is the same instant. */
static void check_round_trip(enum calendar calendar, instant when)
{
    const struct date_text written = instant_format(calendar, when, instant_digits(when));
    const char *at = written.text;
    struct date date;
    instant start, end;
    if (!date_parse(&at, &date) || *at || !date_span(calendar, &date, &start, &end) ||
        start != when)
        abort();
    for (int field = 0; field < FIELD_COUNT; field++)
        if (field != FIELD_YEAR && date_field(calendar, when, (enum date_field)field) < 0)
            abort();
}

/* The input is a time's units or a date, and then a NUL and its calendar. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = calloc(size + 2, 1);
    memcpy(text, data, size);
    const char *calendar = text + strlen(text) + 1, *at = text;
    struct time_units units = {0};
    struct date date;
    instant start, end;
    if (time_units_parse(text, *calendar ? calendar : NULL, &units) &&
        time_to_instant(&units, (long double)size - 20.5L, &start))
        check_round_trip(units.calendar, start);
    if (date_parse(&at, &date) && date_span(units.calendar, &date, &start, &end) && start >= end)
        abort();
    free(text);
    return 0;
}
