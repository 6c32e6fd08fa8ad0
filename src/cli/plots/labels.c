/* The text of a chart: ticks at round numbers and dates, the names of axes, and notes. */
#include <inttypes.h>
#include <math.h>

#include "plots.h"

/* The first seven are Okabe and Ito's, which the colour-blind can tell apart. */
const int series_colours[SERIES_COLOURS][3] = {
    {0, 114, 178},  {213, 94, 0},    {0, 158, 115},  {204, 121, 167}, {230, 159, 0},
    {86, 180, 233}, {110, 110, 110}, {120, 70, 170}, {140, 90, 50},   {150, 160, 30}};

/* False once there are too many. */
static bool add_tick(struct ticks *ticks, const struct chart_axis *axis, double value,
                     const char *text, int most)
{
    const double place = chart_place(axis, value);
    if (!(place >= -1e-9 && place <= 1 + 1e-9))
        return true;
    if (ticks->count >= most)
        return false;
    ticks->items[ticks->count].place = place;
    snprintf(ticks->items[ticks->count++].text, TICK_TEXT, "%s", text);
    return true;
}

/* 1, 2, 5, 10, 20 and so on, also for a negative index. */
static double round_step(int index)
{
    const int power = (int)floor(index / 3.0);
    return (const double[]){1, 2, 5}[index - 3 * power] * pow(10, power);
}

/* With the digits that tell multiples of the step apart, and an exponent where that is shorter. */
static void format_number(char text[TICK_TEXT], double value, double step, double largest)
{
    const int last = (int)floor(log10(step) + 1e-9), first = (int)floor(log10(largest) + 1e-9),
              digits = (int)min64(max64(first - last, 0), 16),
              plain_length = (int)(max64(first, 0) + 1 + max64(-last, 0));
    const bool is_plain = plain_length <= max64(6, digits + 4);
    if (is_plain || value == 0) {
        text_from_double(text, TICK_TEXT, 'f', is_plain ? (int)max64(-last, 0) : 0, value + 0.0);
        return;
    }
    int64_t exponent = 0;
    text_from_double(text, TICK_TEXT, 'e', digits, value);
    char *end = strchr(text, 'e');
    text_to_int(end + 1 + (end[1] == '+'), &exponent);
    while (digits && end[-1] == '0')
        end--;
    *(end[-1] == '.' ? end - 1 : end) = '\0';
    text_append(text, TICK_TEXT, "e%" PRId64, exponent);
}

static struct ticks number_ticks(const struct chart_axis *axis, double low, double high, int most)
{
    const double largest = fmax(fabs(low), fabs(high)),
                 least = fmax(fmax((high / 2 - low / 2) / most, largest * 1e-15), 1e-306);
    int index = 3 * (int)floor(log10(least));
    for (index = axis->is_whole ? (int)max64(index, 0) : index;; index++) {
        const double step = round_step(index), first = floor(low / step);
        struct ticks ticks = {0};
        bool fits = true;
        for (int i = 0; fits && isfinite(step) && first + i <= ceil(high / step); i++) {
            char text[TICK_TEXT] = "";
            if (isfinite((first + i) * step))
                format_number(text, (first + i) * step, step, largest);
            fits = add_tick(&ticks, axis, (first + i) * step, text, most);
        }
        if (fits)
            return ticks;
    }
}

/* At 1, 2 and 5 times the powers of ten, at those powers, or at every few of them. */
static struct ticks log_ticks(const struct chart_axis *axis, double low, double high, int most)
{
    for (int stride = 1;; stride = stride == 1 ? 3 : stride + 3) {
        struct ticks ticks = {0};
        bool fits = true;
        for (int i = 3 * (int)floor(log10(low)); fits && round_step(i) / 2 < high; i++) {
            char text[TICK_TEXT];
            if (i % stride || round_step(i) == 0 || (axis->is_whole && i < 0))
                continue;
            format_number(text, round_step(i), round_step(i), round_step(i));
            fits = add_tick(&ticks, axis, round_step(i), text, most);
        }
        if (fits)
            return ticks;
    }
}

/* A time of day has its date beside it only where that has changed. */
static bool ticks_within_months(const struct chart_axis *axis, const instant ends[2], int64_t step,
                                int most, struct ticks *ticks)
{
    const enum calendar calendar = axis->time.calendar;
    const int64_t unit = min64(step, DAY), days = max64(step / DAY, 1);
    char day[TICK_TEXT] = "";
    if ((ends[1] - ends[0]) / step > most)
        return false;
    for (instant when = instant_divide(ends[0], unit) * unit; when <= ends[1]; when += unit) {
        const int of_month = date_of_instant(calendar, when).day, before = ticks->count;
        struct date_text full =
            instant_format(calendar, when, step >= DAY ? -1 : (int)max64(instant_digits(step), 0));
        char *time = full.text + strcspn(full.text, "T ");
        if ((of_month - 1) % days || (days > 1 && of_month + days / 2 > 30))
            continue;
        if (*time) {
            *time = ' ';
            time[step % MINUTE ? strlen(time) : strlen(" 00:00")] = '\0';
        }
        const size_t length = (size_t)(time - full.text);
        const bool is_same_day = *time && strncmp(day, full.text, length) == 0;
        if (!add_tick(ticks, axis, (double)time_of_instant(&axis->time, when),
                      is_same_day ? time + 1 : full.text, most))
            return false;
        if (ticks->count > before)
            snprintf(day, sizeof day, "%s", full.text);
    }
    return true;
}

static bool ticks_of_months(const struct chart_axis *axis, const instant ends[2], int64_t step,
                            int most, struct ticks *ticks)
{
    const enum calendar calendar = axis->time.calendar;
    const int64_t last = month_of_instant(calendar, ends[1]);
    for (int64_t month = (int64_t)instant_divide(month_of_instant(calendar, ends[0]), step) * step;
         month <= last; month += step) {
        const instant when = month_start(calendar, month);
        struct date_text date = instant_format(calendar, when, -1);
        date.text[strlen(date.text) - strlen(step % 12 ? "-01" : "-01-01")] = '\0';
        if (!add_tick(ticks, axis, (double)time_of_instant(&axis->time, when), date.text, most))
            return false;
    }
    return true;
}

static struct ticks date_ticks(const struct chart_axis *axis, const instant ends[2], int most)
{
    static const int64_t steps[] = {SECOND, 2 * SECOND, 5 * SECOND, 10 * SECOND, 30 * SECOND,
                                    MINUTE, 2 * MINUTE, 5 * MINUTE, 10 * MINUTE, 30 * MINUTE,
                                    HOUR,   2 * HOUR,   3 * HOUR,   6 * HOUR,    12 * HOUR,
                                    DAY,    2 * DAY,    7 * DAY,    14 * DAY},
                         months[] = {1, 2, 3, 6};
    enum { FRACTIONS = 27 }; /* the round numbers of nanoseconds below a second */
    for (int i = 0;; i++) {
        const int step = i - FRACTIONS, month = step - COUNT_OF(steps),
                  year = month - COUNT_OF(months);
        struct ticks ticks = {0};
        if (month < 0
                ? ticks_within_months(axis, ends, step < 0 ? llrint(round_step(i)) : steps[step],
                                      most, &ticks)
                : ticks_of_months(axis, ends,
                                  year < 0 ? months[month] : 12 * llrint(round_step(year)), most,
                                  &ticks))
            return ticks;
    }
}

struct ticks ticks_choose(const struct chart_axis *axis, int most)
{
    const double low = fmin(axis->from, axis->to), high = fmax(axis->from, axis->to);
    instant ends[2];
    most = (int)min64(max64(most, 1), MOST_TICKS);
    if (!(low < high) || !isfinite(low) || !isfinite(high))
        return (struct ticks){0};
    if (axis->is_time && time_to_instant(&axis->time, low, &ends[0]) &&
        time_to_instant(&axis->time, high, &ends[1]))
        return date_ticks(axis, ends, most);
    return axis->is_log && high > 10 * low ? log_ticks(axis, low, high, most)
                                           : number_ticks(axis, low, high, most);
}

struct ticks ticks_across(const struct chart_axis *axis, double length,
                          double (*measure)(void *context, const char *text), void *context)
{
    enum { EASILY_READ = 11 };
    for (int most = EASILY_READ;; most--) {
        const struct ticks ticks = ticks_choose(axis, most);
        bool fits = true;
        for (const struct tick *t = ticks.items + 1; t < ticks.items + ticks.count; t++)
            fits &= 2 * fabs(t->place - t[-1].place) * length >=
                    measure(context, t->text) + measure(context, t[-1].text);
        if (fits)
            return ticks;
    }
}

void axis_pad(struct chart_axis *axis, double share)
{
    double from = chart_value(axis, -share), to = chart_value(axis, 1 + share);
    if (axis->from == axis->to) {
        double room = axis->is_whole || axis->from == 0 ? 1 : fabs(axis->from) / 10;
        if (axis->is_time)
            room = (double)DAY / (double)axis->time.unit;
        room = fmax(room, fabs(axis->from) * 1e-12);
        from = axis->is_log ? axis->from / 2 : axis->from - room;
        to = axis->is_log ? axis->to * 2 : axis->to + room;
    }
    if (isfinite(from) && (!axis->is_log || from > 0))
        axis->from = from;
    if (isfinite(to))
        axis->to = to;
}

struct label label_of_text(const char *text)
{
    struct label label;
    /* It leaves room for the mark of a shortening. */
    text_escape(label.text, sizeof label.text - 4, text ? text : "");
    return label;
}

struct label label_of_axis(const struct chart_axis *axis)
{
    char text[LABEL_TEXT] = "";
    if (axis->name && axis->units)
        text_append(text, sizeof text, "%s (%s)", axis->name, axis->units);
    else if (axis->name || axis->units)
        text_append(text, sizeof text, "%s", axis->name ? axis->name : axis->units);
    return label_of_text(text);
}

bool label_shorten(struct label *label)
{
    static const char mark[] = "…";
    char *text = label->text, *start = strstr(text, mark), *end;
    const size_t length = strlen(text);
    if (length <= strlen(mark))
        return false;
    if (!start) {
        for (start = text + length / 2; (*start & 0xc0) == 0x80;)
            start--;
        memmove(start + strlen(mark), start, strlen(start) + 1);
        memcpy(start, mark, strlen(mark)); /* NOLINT(bugprone-not-null-terminated-result) */
    }
    end = start + strlen(mark);
    if ((size_t)(start - text) > strlen(end)) {
        for (end = start--; (*start & 0xc0) == 0x80;)
            start--;
    } else {
        for (start = end++; (*end & 0xc0) == 0x80;)
            end++;
    }
    memmove(start, end, strlen(end) + 1);
    return true;
}

int label_notes(const struct chart *chart, struct label notes[MOST_NOTES])
{
    int count = 0;
    if (chart->left_out.outside)
        snprintf(notes[count++].text, LABEL_TEXT, "not drawn: %" PRId64 " outside the range",
                 chart->left_out.outside);
    if (chart->left_out.nans || chart->left_out.infinities)
        snprintf(notes[count++].text, LABEL_TEXT,
                 "not drawn: %" PRId64 " NaN, %" PRId64 " infinite", chart->left_out.nans,
                 chart->left_out.infinities);
    if (chart->left_out.not_positive)
        snprintf(notes[count++].text, LABEL_TEXT, "not drawn: %" PRId64 " at or below 0",
                 chart->left_out.not_positive);
    if (chart->x_wanders)
        snprintf(notes[count++].text, LABEL_TEXT,
                 "x is in no order, so each pixel shows the span of its values");
    return count;
}
