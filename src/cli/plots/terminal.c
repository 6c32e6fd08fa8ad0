/* Line plots, histograms and heat maps in the terminal. */
#include <inttypes.h>
#include <math.h>

#include "analysis/picture.h"
#include "screen.h"

enum { USUAL_BINS = 20, WIDEST_MAP = 200, USUAL_MARGIN = 8 };

static int clamp(int value, int low, int high)
{
    return (int)min64(max64(value, low), high);
}

static void print_heading(const struct screen *screen, struct label label)
{
    if (*label.text) {
        screen_print(label, screen->columns);
        putchar('\n');
    }
}

/* An edge that only rounding keeps from zero is shown as zero. */
static double bin_edge(const struct chart *chart, double step, int bin)
{
    const double edge = bin < chart->series->count ? chart->x.from + bin * step : chart->x.to;
    return !chart->has_whole_bins && fabs(edge) < step * 1e-3 ? 0 : edge;
}

/* Returns the columns that it took. */
static int print_bar(const struct screen *screen, const struct chart *chart, int series, int bin,
                     int room)
{
    static const char *const eighths[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
    const int64_t count = chart->series[series].counts[bin];
    const int used = printf("  %*" PRId64 " ", snprintf(NULL, 0, "%.0f", chart->y.to), count),
              length = count ? (int)ceil(chart_place(&chart->y, (double)count) * 8 *
                                         clamp(room - used - 1, 4, 60))
                             : 0;
    screen_colour(screen, false, series_colours[series % SERIES_COLOURS]);
    for (int cell = 0; cell < length / 8; cell++)
        fputs("█", stdout);
    fputs(eighths[length % 8], stdout);
    screen_colour(screen, false, NULL);
    return used + (length + 7) / 8;
}

/* The tensors stand side by side, as many at a time as fit. */
static void print_histogram(const struct screen *screen, const struct chart *chart)
{
    enum { NARROWEST = 18 };
    const int bins = chart->series->count;
    const double low = chart->x.from, high = chart->x.to,
                 step = chart->has_whole_bins ? 1 : high / bins - low / bins;
    /* Enough digits that neighbouring edges differ. */
    const int digits = clamp((int)fmin(log10(fmax(fabs(low), fabs(high)) / step + 1), 20) + 3,
                             chart->has_whole_bins ? 15 : 3, 17);
    int width = 1;
    for (int i = 0; i <= bins; i++)
        width = clamp(snprintf(NULL, 0, "%.*g", digits, bin_edge(chart, step, i)), width, 30);
    const int margin = chart->has_whole_bins ? width : 2 * width + 4,
              abreast = clamp((screen->columns - margin) / NARROWEST, 1, chart->series_count),
              room = (screen->columns - margin) / abreast;
    for (int first = 0; first < chart->series_count; first += abreast) {
        const int end = (int)min64(first + abreast, chart->series_count);
        for (int k = first, owed = margin; k < end && chart->series_count > 1; k++) {
            printf("%*s", owed + 2, "");
            owed = room - 2 - screen_print(label_of_text(chart->series[k].name), room - 2);
            fputs(k == end - 1 ? "\n" : "", stdout);
        }
        for (int i = 0; i < bins; i++) {
            printf("%*.*g", width, digits, bin_edge(chart, step, i));
            if (!chart->has_whole_bins)
                printf(" .. %*.*g", width, digits, bin_edge(chart, step, i + 1));
            for (int k = first, owed = 0; k < end; k++) {
                printf("%*s", (int)max64(owed, 0), "");
                owed = room - print_bar(screen, chart, k, i, room);
            }
            putchar('\n');
        }
    }
}

static void set_heat(const struct screen *screen, bool background, double level)
{
    int rgb[3];
    picture_heat_colour(level, rgb);
    screen_colour(screen, background, isnan(level) ? NULL : rgb);
}

/* A character is two cells high: in colour the upper half block shows both, and a shade their mean.
 */
static void print_cells(const struct screen *screen, double upper, double lower)
{
    static const char shades[] = ".:-=+*#%@";
    const double mean = (fmin(upper, lower) + fmax(upper, lower)) / 2;
    if (isnan(mean) || !screen->colour) {
        fputs(screen->colour ? "\033[0m" : "", stdout);
        putchar(isnan(mean) ? ' ' : shades[clamp((int)(mean * 9), 0, 8)]);
        return;
    }
    set_heat(screen, false, isnan(upper) ? lower : upper);
    set_heat(screen, true, isnan(upper) ? upper : lower);
    fputs(isnan(upper) ? "▄" : "▀", stdout);
}

static void print_colour_bar(const struct screen *screen, const struct chart_axis *colour)
{
    enum { LENGTH = 27 };
    const struct label name = label_of_axis(colour);
    printf("%.4g ", colour->from);
    for (int i = 0; i < LENGTH; i++)
        print_cells(screen, (i + 0.5) / LENGTH, (i + 0.5) / LENGTH);
    printf("%s %.4g%s", screen->colour ? "\033[0m" : "", colour->to, colour->is_log ? ", log" : "");
    if (colour->units) {
        fputs("  ", stdout);
        screen_print(name, (int)max64(screen->columns - LENGTH - 24, 12));
    }
    putchar('\n');
}

static void print_heatmap(const struct screen *screen, const struct chart *chart, bool has_axes,
                          int rows, int columns)
{
    /* Where the rows are odd, the last line is half empty. */
    struct chart_axis y = chart->y;
    y.from = chart_value(&chart->y, -(double)(rows % 2) / rows);
    struct frame frame = frame_around(&chart->x, &y, (rows + 1) / 2);
    frame.columns = columns;
    print_heading(screen, label_of_axis(&y));
    for (int row = 0; row < rows; row += 2) {
        const int upper =
                      chart_find_cell(&chart->rows, chart_value(&chart->y, 1 - (row + 0.5) / rows)),
                  lower =
                      chart_find_cell(&chart->rows, chart_value(&chart->y, 1 - (row + 1.5) / rows));
        if (has_axes)
            frame_begin_row(&frame, row / 2);
        for (int i = 0; i < columns; i++) {
            const int column =
                chart_find_cell(&chart->columns, chart_value(&chart->x, (i + 0.5) / columns));
            print_cells(screen, chart_level(chart, upper, column),
                        row + 1 < rows ? chart_level(chart, lower, column) : NAN);
        }
        screen_end_line(screen);
    }
    if (has_axes)
        frame_print_bottom(&frame);
    print_colour_bar(screen, &chart->colour);
}

/* Cells stay square, and a small matrix is magnified by a whole factor. A matrix whose axes have no
 * names goes into a pipe bare. */
static tnsr_status shrink_heatmap(struct session *session, const struct screen *screen,
                                  const struct plot *plot, struct chart *chart, bool *has_axes,
                                  int size[2])
{
    struct node *matrix = chart_open_matrix(session, &plot->request, chart);
    TRY_NODE(session, matrix);
    *has_axes = screen->is_terminal;
    for (int i = 0; i < 2; i++)
        *has_axes |= axis_name(matrix, i) && !axis_name_is_placeholder(axis_name(matrix, i));
    const int most[] = {
        2 * (int)max64(screen->rows - (*has_axes ? 7 : 4), 2),
        (plot->request.width ? screen->columns : (int)min64(screen->columns, WIDEST_MAP)) -
            (*has_axes ? USUAL_MARGIN + 4 : 0)};
    const double fit = fmin(most[0] / (double)matrix->dims[0], most[1] / (double)matrix->dims[1]),
                 scale = fit >= 1 ? fmin(floor(fit), *has_axes ? 12 : 4) : fit;
    for (int i = 0; i < 2; i++) {
        const int64_t least = min64(matrix->dims[i], *has_axes ? most[i] / 2 : 8);
        size[i] = (int)fmax(round((double)matrix->dims[i] * scale), (double)least);
    }
    return chart_heatmap(session, matrix, size[0], size[1], chart);
}

/* A character has two by four dots of Braille, and belongs to the last line that crossed it. */
struct dots {
    int rows, columns;
    struct dot_cell {
        uint8_t bits, series;
    } *cells;
};

static void set_dot(struct dots *dots, double x, double y, int series)
{
    static const uint8_t bits[4][2] = {{0x01, 0x08}, {0x02, 0x10}, {0x04, 0x20}, {0x40, 0x80}};
    if (!(y >= -1e-9 && y <= 1 + 1e-9))
        return;
    const int column = clamp((int)(x * 2 * dots->columns), 0, 2 * dots->columns - 1),
              row = clamp((int)((1 - y) * 4 * dots->rows), 0, 4 * dots->rows - 1);
    struct dot_cell *cell = &dots->cells[row / 4 * dots->columns + column / 2];
    *cell = (struct dot_cell){cell->bits | bits[row % 4][column % 2], (uint8_t)series};
}

static void draw_line(struct dots *dots, const struct chart *chart, int series)
{
    const struct chart_series *line = &chart->series[series];
    struct chart_point last = {NAN, NAN};
    for (const struct chart_point *p = line->points; p < line->points + line->count; p++) {
        struct chart_point at = {chart_place(&chart->x, p->x), chart_place(&chart->y, p->y)};
        if (isnan(at.x + at.y)) {
            last.x = NAN;
            continue;
        }
        at.y = fmin(fmax(at.y, -4), 5); /* far outside --range */
        last = isnan(last.x) ? at : last;
        const int steps = 1 + (int)fmax(fabs(at.x - last.x) * 2 * dots->columns,
                                        fabs(at.y - last.y) * 4 * dots->rows);
        for (int i = 1; i <= steps; i++)
            set_dot(dots, last.x + (at.x - last.x) * i / steps,
                    last.y + (at.y - last.y) * i / steps, series);
        last = at;
    }
}

/* Without colour, several lines are told apart by their marks. */
static void print_dots(const struct screen *screen, const struct chart *chart, struct dot_cell cell)
{
    static const char marks[CHART_MOST_SERIES + 1] = "*o+x#@%&=~ABCDEFGHJK";
    if (!cell.bits) {
        putchar(' ');
        return;
    }
    screen_colour(screen, false, series_colours[cell.series % SERIES_COLOURS]);
    if (chart->series_count > (screen->colour ? SERIES_COLOURS : 1))
        putchar(marks[cell.series]);
    else
        printf("\xe2%c%c", 0xa0 | cell.bits >> 6, 0x80 | (cell.bits & 0x3f));
}

static void print_legend(const struct screen *screen, const struct chart *chart)
{
    for (int i = 0, used = 0; i < chart->series_count; i++) {
        const struct label name = label_of_text(chart->series[i].name);
        const bool wraps = used + width_of(name.text) + 5 > screen->columns;
        if (i)
            used = wraps ? printf("\n") - 1 : used + printf("   ");
        print_dots(screen, chart, (struct dot_cell){0x36, (uint8_t)i});
        screen_colour(screen, false, NULL);
        putchar(' ');
        used += 2 + screen_print(name, screen->columns - 2);
    }
    putchar('\n');
}

static tnsr_status print_lines(struct session *session, const struct screen *screen,
                               struct chart *chart, int rows)
{
    axis_pad(&chart->x, 0);
    axis_pad(&chart->y, 0);
    struct frame frame = frame_around(&chart->x, &chart->y, rows);
    frame.columns = (int)max64(screen->columns - frame.margin, 8);
    struct dots dots = {rows, frame.columns,
                        ARENA_NEW(&session->arena, struct dot_cell, (int64_t)rows * frame.columns)};
    TRY_ALLOC(dots.cells, session->error);
    for (int i = 0; i < chart->series_count; i++)
        draw_line(&dots, chart, i);
    print_heading(screen, label_of_axis(&chart->y));
    for (int row = 0; row < rows; row++) {
        const struct dot_cell *cells = dots.cells + (ptrdiff_t)row * dots.columns;
        int end = dots.columns;
        while (end && !cells[end - 1].bits)
            end--;
        frame_begin_row(&frame, row);
        for (int i = 0; i < end; i++)
            print_dots(screen, chart, cells[i]);
        screen_end_line(screen);
    }
    frame_print_bottom(&frame);
    if (chart->series_count > 1)
        print_legend(screen, chart);
    return TNSR_OK;
}

tnsr_status plot_in_terminal(struct session *session, struct plot plot)
{
    struct screen screen = screen_inspect();
    struct chart chart = {0};
    struct label notes[MOST_NOTES];
    bool has_axes = false;
    int size[2] = {0};
    const int most_rows = plot.request.height ? plot.request.height : 24;
    screen.columns = plot.request.width ? plot.request.width : screen.columns;
    screen.rows = plot.request.height ? plot.request.height : screen.rows;
    plot.request.usual_bins = USUAL_BINS;
    if (plot.kind == CHART_HEATMAP) {
        TRY(shrink_heatmap(session, &screen, &plot, &chart, &has_axes, size));
    } else {
        plot.request.width = 2 * screen.columns;
        TRY((plot.kind == CHART_LINES ? chart_lines : chart_histogram)(session, &plot.request,
                                                                       &chart));
    }
    TRY(inputs_finish(session));
    progress_clear();
    print_heading(&screen, label_of_text(plot.title));
    if (!chart.has_values)
        puts(chart.left_out.not_positive ? "no positive values" : "no finite values");
    else if (plot.kind == CHART_HISTOGRAM)
        print_histogram(&screen, &chart);
    else if (plot.kind == CHART_HEATMAP)
        print_heatmap(&screen, &chart, has_axes, size[0], size[1]);
    else
        TRY(print_lines(session, &screen, &chart, clamp(screen.rows - 7, 3, most_rows)));
    for (int i = 0, count = label_notes(&chart, notes); i < count; i++)
        puts(notes[i].text);
    return TNSR_OK;
}
