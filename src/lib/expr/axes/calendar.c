/* Counts days in each calendar, and reads and prints dates. */
#include "expr/axes/calendar.h"

#include <ctype.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "base/sizes.h"
#include "base/text.h"

enum { LAST_YEAR = 1000000, FIRST_GREGORIAN_DAY = -141427 };

static const struct {
    const char *names;
    double year;      /* its mean length in days */
    int weekday_1970; /* of 1 January. The model calendars have cftime's. */
    bool lacks_year_0;
} calendars[] = {[CALENDAR_STANDARD] = {"standard gregorian", 365.25, 3, true},
                 [CALENDAR_PROLEPTIC] = {"proleptic_gregorian", 365.2425, 3},
                 [CALENDAR_JULIAN] = {"julian", 365.25, 3, true},
                 [CALENDAR_NO_LEAP] = {"noleap 365_day no_leap", 365, 1970 * 365 % 7},
                 [CALENDAR_ALL_LEAP] = {"all_leap 366_day", 366, 1970 * 366 % 7},
                 [CALENDAR_360_DAY] = {"360_day", 360, 1970 * 360 % 7}};

const char *calendar_name(enum calendar calendar)
{
    static const char *const names[] = {
        "standard", "proleptic_gregorian", "julian", "noleap", "all_leap", "360_day"};
    return names[calendar];
}

bool calendars_agree(enum calendar a, enum calendar b)
{
    return a == b || (a <= CALENDAR_PROLEPTIC && b <= CALENDAR_PROLEPTIC);
}

static int64_t floor_divide(int64_t a, int64_t b)
{
    return a / b - (a % b < 0);
}

instant instant_divide(instant a, instant b)
{
    return a / b - (a % b < 0);
}

/* The days from 1970 to the first of a month, in a calendar that keeps to one rule. */
static int64_t days_by_rule(enum calendar rule, int64_t month)
{
    /* Years that begin in March have their leap day last. */
    const int64_t year = floor_divide(month - 2, 12),
                  within = (153 * (month - 2 - 12 * year) + 2) / 5;
    const int64_t julian = year * 365 + floor_divide(year, 4) + within;
    switch (rule) {
    case CALENDAR_360_DAY: return (month - INT64_C(1970) * 12) * 30;
    case CALENDAR_NO_LEAP: return (year - 1969) * 365 + within - 306;
    case CALENDAR_ALL_LEAP: return (year - 1969) * 366 + within - 306;
    case CALENDAR_JULIAN: return julian - 719470;
    default: return julian - floor_divide(year, 100) + floor_divide(year, 400) - 719468;
    }
}

static enum calendar rule_on(enum calendar calendar, int64_t day)
{
    return calendar == CALENDAR_STANDARD && day < FIRST_GREGORIAN_DAY ? CALENDAR_JULIAN : calendar;
}

static int64_t days_until(enum calendar calendar, int64_t month, int day)
{
    const int64_t days = days_by_rule(calendar, month) + day - 1;
    return days_by_rule(rule_on(calendar, days), month) + day - 1;
}

static int64_t month_of_day(enum calendar calendar, int64_t day)
{
    const enum calendar rule = rule_on(calendar, day);
    int64_t month = INT64_C(1970) * 12 + (int64_t)floor((double)day * 12 / calendars[rule].year);
    while (days_by_rule(rule, month) > day)
        month--;
    while (days_by_rule(rule, month + 1) <= day)
        month++;
    return month;
}

int64_t month_of_instant(enum calendar calendar, instant when)
{
    return month_of_day(calendar, (int64_t)instant_divide(when, DAY));
}

instant month_start(enum calendar calendar, int64_t month)
{
    return (instant)days_until(calendar, month, 1) * DAY;
}

static int64_t month_of_date(enum calendar calendar, const struct date *date)
{
    const bool skips = calendars[calendar].lacks_year_0 && date->year < 0;
    return (int64_t)(date->year + skips) * 12 + date->month - 1;
}

struct date date_of_instant(enum calendar calendar, instant when)
{
    const int64_t day = (int64_t)instant_divide(when, DAY), month = month_of_day(calendar, day),
                  year = floor_divide(month, 12);
    return (struct date){.year = (int)year - (calendars[calendar].lacks_year_0 && year < 1),
                         .month = (int)(month - 12 * year) + 1,
                         .day = (int)(day - days_by_rule(rule_on(calendar, day), month)) + 1,
                         .time = (int64_t)(when - (instant)day * DAY),
                         .precision = TO_FRACTION,
                         .length = 1};
}

/* A day that does not exist comes back from the count as another. */
bool date_span(enum calendar calendar, const struct date *date, instant *start, instant *end)
{
    const int64_t month = month_of_date(calendar, date);
    const instant midnight = (instant)days_until(calendar, month, date->day) * DAY;
    const struct date back = date_of_instant(calendar, midnight);
    *start = midnight + date->time;
    if (date->precision > TO_MONTH)
        *end = *start + date->length;
    else
        *end = month_start(calendar, month + (date->precision == TO_YEAR ? 12 : 1));
    return back.month == date->month && back.day == date->day;
}

const char *const date_field_names[] = {"year",          "month",  "day",       "hour",
                                        "minute",        "second", "dayofyear", "dayofweek",
                                        "days_in_month", "season"};

enum date_field date_field_find(const char *name)
{
    enum date_field field = FIELD_YEAR;
    while (field < FIELD_COUNT && strcmp(date_field_names[field], name) != 0)
        field++;
    return field;
}

/* The ten days that 1582 skipped count in its months and its year, as they do in cftime. */
int date_field(enum calendar calendar, instant when, enum date_field field)
{
    const struct date date = date_of_instant(calendar, when);
    const int64_t day = (int64_t)((when - date.time) / DAY), month = month_of_date(calendar, &date);
    const enum calendar rule = rule_on(calendar, day);
    switch (field) {
    case FIELD_YEAR: return date.year;
    case FIELD_MONTH: return date.month;
    case FIELD_DAY: return date.day;
    case FIELD_HOUR: return (int)(date.time / HOUR);
    case FIELD_MINUTE: return (int)(date.time % HOUR / MINUTE);
    case FIELD_SECOND: return (int)(date.time % MINUTE / SECOND);
    case FIELD_DAY_OF_YEAR: return (int)(day - days_by_rule(rule, month - date.month + 1)) + 1;
    case FIELD_DAY_OF_WEEK: return (int)((day % 7 + 7 + calendars[calendar].weekday_1970) % 7);
    case FIELD_DAYS_IN_MONTH:
        return (int)(days_by_rule(rule, month + 1) - days_by_rule(rule, month));
    default: return date.month % 12 / 3;
    }
}

/* Reads a separator and one or two digits, if those come next. */
static bool read_part(const char **at, const char *separators, int *part)
{
    if (!**at || !strchr(separators, **at) || !isdigit((unsigned char)(*at)[1]))
        return false;
    *part = (*at)[1] - '0';
    *at += 2;
    if (isdigit((unsigned char)**at))
        *part = *part * 10 + *(*at)++ - '0';
    return true;
}

/* "Z", " UTC", "+01:00", " -0600" or "+1". It gives the nanoseconds that the zone is ahead. */
static int64_t read_zone(const char **at)
{
    const char *next = *at + strspn(*at, " ");
    const int sign = *next == '-' ? -1 : 1;
    int hours, minutes = 0;
    if (text_accept(&next, "Z") || text_accept(&next, "UTC") || text_accept(&next, "GMT")) {
        *at = next;
        return 0;
    }
    next -= next > *at && isdigit((unsigned char)*next);
    if (!read_part(&next, "+- ", &hours))
        return 0;
    if (!read_part(&next, ":", &minutes) && strspn(next, "0123456789") == 2)
        minutes = (int)strtol(next, (char **)&next, 10);
    *at = next;
    return sign * (hours * HOUR + minutes * MINUTE);
}

static bool read_time_of_day(const char **at, struct date *date)
{
    static const struct {
        const char *separators;
        int limit;
        int64_t length;
    } parts[] = {{"T ", 24, HOUR}, {":", 60, MINUTE}, {":", 60, SECOND}};
    for (int i = 0, part; i < COUNT_OF(parts) && read_part(at, parts[i].separators, &part); i++) {
        if (part >= parts[i].limit)
            return false;
        date->precision++;
        date->length = parts[i].length;
        date->time += part * date->length;
    }
    if (date->precision == TO_SECOND && **at == '.' && isdigit((unsigned char)(*at)[1])) {
        date->precision = TO_FRACTION;
        for ((*at)++; isdigit((unsigned char)**at); (*at)++) {
            date->time += (**at - '0') * (date->length / 10);
            date->length = max64(date->length / 10, 1);
        }
    }
    if (date->precision > TO_DAY || **at != '-')
        date->time -= read_zone(at);
    return true;
}

bool date_parse(const char **at, struct date *date)
{
    if (!isdigit((unsigned char)(*at)[**at == '-']))
        return false;
    const long long year = strtoll(*at, (char **)at, 10);
    if (year < -LAST_YEAR || year > LAST_YEAR)
        return false;
    *date = (struct date){(int)year, 1, 1, .precision = TO_YEAR, .length = DAY};
    if (read_part(at, "-", &date->month))
        date->precision = read_part(at, "-", &date->day) ? TO_DAY : TO_MONTH;
    return date->precision < TO_DAY || read_time_of_day(at, date);
}

int instant_digits(instant when)
{
    int digits = 0;
    for (int64_t step = SECOND; when % step != 0; step /= 1000)
        digits += 3;
    return when % DAY == 0 ? -1 : digits;
}

struct date_text instant_format(enum calendar calendar, instant when, int digits)
{
    const struct date date = date_of_instant(calendar, when);
    const int seconds = (int)(date.time / SECOND);
    struct date_text out = {""};
    text_append(out.text, sizeof out.text, "%s%04d-%02d-%02d", date.year < 0 ? "-" : "",
                abs(date.year), date.month, date.day);
    if (digits >= 0)
        text_append(out.text, sizeof out.text, "T%02d:%02d:%02d", seconds / 3600, seconds / 60 % 60,
                    seconds % 60);
    if (digits > 0) {
        text_append(out.text, sizeof out.text, ".%09" PRId64, date.time % SECOND);
        out.text[strlen(out.text) - (size_t)(9 - digits)] = '\0';
    }
    return out;
}

/* A copy in lower case, for looking up. */
static const char *lowered(char word[32], const char *text, size_t length)
{
    size_t i = 0;
    for (; i < length && i < 31; i++)
        word[i] = (char)tolower((unsigned char)text[i]);
    word[i] = '\0';
    return word;
}

static const char *read_unit(const char *text, struct time_units *parsed)
{
    static const struct {
        const char *names;
        int64_t length;
    } units[] = {{"weeks week", 7 * DAY},
                 {"days day d", DAY},
                 {"hours hour hrs hr h", HOUR},
                 {"minutes minute mins min", MINUTE},
                 {"seconds second secs sec s", SECOND},
                 {"milliseconds millisecond millisecs millisec msecs msec ms", 1000000},
                 {"microseconds microsecond microsecs microsec us", 1000},
                 {"nanoseconds nanosecond ns", 1}};
    char word[32];
    lowered(word, text, strcspn(text, " "));
    parsed->unit = 0;
    for (int i = 0; i < COUNT_OF(units); i++)
        if (text_find_word(units[i].names, ' ', word) >= 0)
            parsed->unit = units[i].length;
    if (parsed->calendar == CALENDAR_360_DAY && text_find_word("months month", ' ', word) >= 0)
        parsed->unit = 30 * DAY;
    if (parsed->calendar == CALENDAR_NO_LEAP && text_starts_with(word, "common_year"))
        parsed->unit = 365 * DAY;
    if (parsed->unit)
        return NULL;
    return strstr(word, "month") || strstr(word, "year")
               ? "that unit has no fixed length in its calendar"
               : "that is no unit of time";
}

bool units_are_of_time(const char *units)
{
    return units && strstr(units, " since ");
}

const char *time_units_read(const char *units, const char *calendar, struct time_units *parsed)
{
    char word[32];
    int found = 0;
    struct date date;
    instant end;
    if (!units_are_of_time(units))
        return "a time has units of the form UNIT since DATE";
    calendar = calendar ? lowered(word, calendar, strlen(calendar)) : "standard";
    while (found < COUNT_OF(calendars) && text_find_word(calendars[found].names, ' ', calendar) < 0)
        found++;
    if (found == COUNT_OF(calendars))
        return "its calendar is unknown";
    parsed->calendar = (enum calendar)found;

    const char *fault = read_unit(units + strspn(units, " "), parsed),
               *at = strstr(units, " since ") + strlen(" since ");
    if (fault)
        return fault;
    at += strspn(at, " ");
    if (!date_parse(&at, &date) || at[strspn(at, " ")] ||
        !date_span(parsed->calendar, &date, &parsed->epoch, &end))
        return "its calendar has no such date";
    return NULL;
}

/* A fraction such as 1/24 of a day is not exact in a float. It is rounded to the microsecond, or to
 * the second if that is within the error of an f64. */
bool time_to_instant(const struct time_units *units, long double time, instant *when)
{
    const long double span = fabsl(time) * (long double)units->unit;
    if (!(span < LAST_YEAR * 360.0L * DAY) || time == NOT_A_TIME)
        return false;
    if (fabsl(time) < 0x1p63L && time == (int64_t)time) {
        *when = units->epoch + (instant)(int64_t)time * units->unit;
        return true;
    }
    const long double whole = floorl(time), rest = (time - whole) * (long double)units->unit,
                      grain = units->unit < SECOND ? 1 : 1000;
    *when = units->epoch + (instant)whole * units->unit + (int64_t)(roundl(rest / grain) * grain);
    const instant second = instant_divide(*when + SECOND / 2, SECOND) * SECOND;
    if (fabsl((long double)(second - *when)) <= span * DBL_EPSILON + grain)
        *when = second;
    return true;
}

long double time_of_instant(const struct time_units *units, instant when)
{
    const instant since = when - units->epoch, whole = since / units->unit;
    return (long double)whole + (long double)(since % units->unit) / (long double)units->unit;
}
