/* CF's calendars, ISO dates, and times: numbers that count a unit from a date. */
#ifndef TNSR_EXPR_AXES_CALENDAR_H
#define TNSR_EXPR_AXES_CALENDAR_H

#include <stdbool.h>
#include <stdint.h>

enum calendar {
    CALENDAR_STANDARD, /* Julian until 4 October 1582, and Gregorian from the next day, the 15th */
    CALENDAR_PROLEPTIC,
    CALENDAR_JULIAN,
    CALENDAR_NO_LEAP,
    CALENDAR_ALL_LEAP,
    CALENDAR_360_DAY
};

/* Nanoseconds since 1970 began. 64 bits would hold only six centuries of them. */
__extension__ typedef __int128 instant;

#define SECOND INT64_C(1000000000)
#define MINUTE INT64_C(60000000000)
#define HOUR INT64_C(3600000000000)
#define DAY INT64_C(86400000000000)

/* NumPy's mark for a missing time. */
#define NOT_A_TIME INT64_MIN

/* The last part of a date that is written. */
enum date_precision { TO_YEAR, TO_MONTH, TO_DAY, TO_HOUR, TO_MINUTE, TO_SECOND, TO_FRACTION };

/* The standard and Julian calendars have no year 0: -1 comes before 1. */
struct date {
    int year, month, day;
    int64_t
        time; /* in nanoseconds after that day began in UTC, which a time zone may put outside */
    enum date_precision precision;
    int64_t length; /* of the last part, where that is a day or less */
};

const char *calendar_name(enum calendar calendar);
/* Whether an instant is the same moment in both. */
bool calendars_agree(enum calendar a, enum calendar b);

/* Reads as much of "2007-03-15T06:30:00.5+01:00" as there is, and moves on. */
bool date_parse(const char **at, struct date *date);
/* Where the date's period begins and ends. False if the calendar has no such date. */
bool date_span(enum calendar calendar, const struct date *date, instant *start, instant *end);
struct date date_of_instant(enum calendar calendar, instant when);

/* Months are numbered on from January of the year before 1, which is month 0. */
int64_t month_of_instant(enum calendar calendar, instant when);
instant month_start(enum calendar calendar, int64_t month);
/* Rounded down, also below zero. */
instant instant_divide(instant a, instant b);

enum date_field {
    FIELD_YEAR,
    FIELD_MONTH,
    FIELD_DAY,
    FIELD_HOUR,
    FIELD_MINUTE,
    FIELD_SECOND,
    FIELD_DAY_OF_YEAR,
    FIELD_DAY_OF_WEEK, /* 0 is Monday */
    FIELD_DAYS_IN_MONTH,
    FIELD_SEASON, /* 0 is December to February */
    FIELD_COUNT
};

extern const char *const date_field_names[FIELD_COUNT];
/* FIELD_COUNT where there is none of that name. */
enum date_field date_field_find(const char *name);
int date_field(enum calendar calendar, instant when, enum date_field field);

/* The digits of a second that an instant needs: 0, 3, 6 or 9; or -1 if it is a midnight. */
int instant_digits(instant when);

struct date_text {
    char text[48];
};

/* In ISO form, with that many digits of a second. With -1 it has no time of day. */
struct date_text instant_format(enum calendar calendar, instant when, int digits);

struct time_units {
    enum calendar calendar;
    int64_t unit; /* in nanoseconds */
    instant epoch;
};

/* Whether the text, which may be NULL, has the form "UNIT since DATE". */
bool units_are_of_time(const char *units);
/* Reads such units. `calendar` is NULL for the standard one. It gives NULL, or else why they are
 * not understood. */
const char *time_units_read(const char *units, const char *calendar, struct time_units *parsed);

static inline bool time_units_parse(const char *units, const char *calendar,
                                    struct time_units *parsed)
{
    return !time_units_read(units, calendar, parsed);
}

static inline bool time_units_equal(const struct time_units *a, const struct time_units *b)
{
    return calendars_agree(a->calendar, b->calendar) && a->unit == b->unit && a->epoch == b->epoch;
}

/* False for NaN, NOT_A_TIME, and what lies over a million years away. */
bool time_to_instant(const struct time_units *units, long double time, instant *when);
long double time_of_instant(const struct time_units *units, instant when);

#endif
