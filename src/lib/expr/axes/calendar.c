/* Parses CF's units of time, such as "days since 1850-01-01", in each calendar. */
#include "expr/axes/calendar.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "base/sizes.h"
#include "base/text.h"

enum { DAY = 86400, LAST_YEAR = 1000000 };

static int64_t floor_divide(int64_t a, int64_t b)
{
    return a / b - (a % b < 0);
}

static int64_t days_since_1970(enum calendar calendar, int64_t year, int64_t month, int64_t day)
{
    if (calendar == CALENDAR_360_DAY)
        return (year - 1970) * 360 + (month - 1) * 30 + day - 1;
    /* Years that begin in March have their leap day last. */
    const int64_t y = year - (month < 3), within = (153 * ((month + 9) % 12) + 2) / 5 + day - 1;
    switch (calendar) {
    case CALENDAR_NO_LEAP: return (y - 1969) * 365 + within - 306;
    case CALENDAR_ALL_LEAP: return (y - 1969) * 366 + within - 306;
    case CALENDAR_JULIAN: return y * 365 + floor_divide(y, 4) + within - 719470;
    default:
        return y * 365 + floor_divide(y, 4) - floor_divide(y, 100) + floor_divide(y, 400) + within -
               719468;
    }
}

static bool read_unit(const char *text, size_t length, long double *seconds)
{
    static const struct {
        const char *name;
        long double seconds;
    } units[] = {{"day", DAY},
                 {"d", DAY},
                 {"hour", 3600},
                 {"hr", 3600},
                 {"h", 3600},
                 {"minute", 60},
                 {"min", 60},
                 {"second", 1},
                 {"sec", 1},
                 {"s", 1},
                 {"ms", 1e-3L},
                 {"millisecond", 1e-3L},
                 {"microsecond", 1e-6L},
                 {"nanosecond", 1e-9L}};
    length -= length > 2 && tolower((unsigned char)text[length - 1]) == 's';
    for (int i = 0; i < COUNT_OF(units); i++) {
        if (strlen(units[i].name) == length && strncasecmp(text, units[i].name, length) == 0) {
            *seconds = units[i].seconds;
            return true;
        }
    }
    return false;
}

static bool read_calendar(const char *name, enum calendar *calendar)
{
    static const struct {
        const char *name;
        enum calendar calendar;
    } calendars[] = {{"standard", CALENDAR_GREGORIAN},
                     {"gregorian", CALENDAR_GREGORIAN},
                     {"proleptic_gregorian", CALENDAR_GREGORIAN},
                     {"julian", CALENDAR_JULIAN},
                     {"noleap", CALENDAR_NO_LEAP},
                     {"365_day", CALENDAR_NO_LEAP},
                     {"all_leap", CALENDAR_ALL_LEAP},
                     {"366_day", CALENDAR_ALL_LEAP},
                     {"360_day", CALENDAR_360_DAY}};
    for (int i = 0; i < COUNT_OF(calendars); i++) {
        if (strcasecmp(name, calendars[i].name) == 0) {
            *calendar = calendars[i].calendar;
            return true;
        }
    }
    return false;
}

/* A number that follows the separator, or else the usual one. */
static int64_t read_field(const char **at, char separator, int64_t usual)
{
    if (**at != separator || !isdigit((unsigned char)(*at)[1]))
        return usual;
    return min64(strtoll(*at + 1, (char **)at, 10), LAST_YEAR);
}

/* "T06:30:00.5 +01:00", of which all may be left out. */
static bool read_time_of_day(const char *at, long double *seconds)
{
    *seconds = (long double)read_field(&at, *at == 'T' ? 'T' : ' ', 0) * 3600;
    *seconds += (long double)read_field(&at, ':', 0) * 60;
    if (*at == ':' && isdigit((unsigned char)at[1]))
        *seconds += text_to_double(at + 1, &at);
    if (!text_accept(&at, "Z"))
        text_accept(&at, "UTC");
    at += strspn(at, " ");
    const int sign = *at == '-' ? -1 : 1;
    const int64_t zone = read_field(&at, sign < 0 ? '-' : '+', 0);
    const int64_t minutes =
        zone > 99 ? zone / 100 * 60 + zone % 100 : zone * 60 + read_field(&at, ':', 0);
    *seconds -= (long double)(sign * minutes * 60);
    return !at[strspn(at, " ")] && *seconds < 2 * DAY && *seconds > -DAY;
}

bool time_units_parse(const char *units, const char *calendar, struct time_units *parsed)
{
    const char *at = strstr(units, " since ");
    calendar = calendar ? calendar : "standard";
    if (!at || !read_unit(units, (size_t)(at - units), &parsed->unit) ||
        !read_calendar(calendar, &parsed->calendar))
        return false;
    const char *date = at + strlen(" since ");
    const int64_t year = strtoll(date, (char **)&at, 10), month = read_field(&at, '-', 1),
                  day = read_field(&at, '-', 1);
    long double seconds;
    if (at == date || year < -LAST_YEAR || year > LAST_YEAR || month < 1 || month > 12 || day < 1 ||
        day > 31 || !read_time_of_day(at, &seconds))
        return false;
    /* The standard calendar is the Julian one until October 1582. */
    const bool is_julian = parsed->calendar == CALENDAR_GREGORIAN &&
                           strcasecmp(calendar, "proleptic_gregorian") != 0 &&
                           year * 10000 + month * 100 + day < 15821015;
    parsed->epoch = (long double)days_since_1970(is_julian ? CALENDAR_JULIAN : parsed->calendar,
                                                 year, month, day) *
                        DAY +
                    seconds;
    return true;
}

long double time_of_year(const struct time_units *units, int year)
{
    return ((long double)days_since_1970(units->calendar, year, 1, 1) * DAY - units->epoch) /
           units->unit;
}
