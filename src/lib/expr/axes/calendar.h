/* CF's times: numbers that count a unit from a date, in one of several calendars. */
#ifndef TNSR_EXPR_AXES_CALENDAR_H
#define TNSR_EXPR_AXES_CALENDAR_H

#include <stdbool.h>

enum calendar {
    CALENDAR_GREGORIAN,
    CALENDAR_JULIAN,
    CALENDAR_NO_LEAP,
    CALENDAR_ALL_LEAP,
    CALENDAR_360_DAY
};

struct time_units {
    enum calendar calendar;
    long double unit, epoch; /* in seconds; the second since 1970 began */
};

/* Reads "UNIT since DATE". `calendar` is NULL for the standard one. False for what is not
 * understood, such as months, which have no fixed length. */
bool time_units_parse(const char *units, const char *calendar, struct time_units *parsed);
/* The number at which a year begins. */
long double time_of_year(const struct time_units *units, int year);

#endif
