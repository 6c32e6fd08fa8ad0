/* Histograms and heat maps in the terminal. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "analysis/picture.h"
#include "command.h"

struct screen {
    int rows, columns;
    bool colour, true_colour;
};

static int clamp(int value, int low, int high)
{
    if (value < low)
        return low;
    return value > high ? high : value;
}

static struct screen inspect_screen(void)
{
    struct winsize size;
    const char *no_colour = getenv("NO_COLOR"), *term = getenv("TERM"),
               *depth = getenv("COLORTERM");
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0)
        size = (struct winsize){.ws_row = 24, .ws_col = 80};
    return (struct screen){
        clamp(size.ws_row, 12, PICTURE_MAP_SIDE / 2), clamp(size.ws_col, 48, PICTURE_MAP_SIDE),
        isatty(STDOUT_FILENO) && !(no_colour && *no_colour) && !(term && strcmp(term, "dumb") == 0),
        depth && (strcmp(depth, "truecolor") == 0 || strcmp(depth, "24bit") == 0)};
}

/* NaN gets the terminal's own colour. */
static void set_colour(const struct screen *screen, bool background, double level)
{
    int rgb[3];
    picture_heat_colour(level, rgb);
    if (isnan(level)) {
        printf("\033[%dm", background ? 49 : 39);
    } else if (screen->true_colour) {
        printf("\033[%d;2;%d;%d;%dm", background ? 48 : 38, rgb[0], rgb[1], rgb[2]);
    } else {
        int cube = 0; /* xterm's levels are 0, 95, 135, 175, 215 and 255 */
        for (int i = 0; i < 3; i++) {
            const int step = rgb[i] < 115 ? rgb[i] >= 48 : (rgb[i] - 35) / 40;
            cube = cube * 6 + step;
        }
        printf("\033[%d;5;%dm", background ? 48 : 38, 16 + cube);
    }
}

static void end_line(const struct screen *screen)
{
    puts(screen->colour ? "\033[0m" : "");
}

static void print_left_out(const struct stats *stats)
{
    if (stats->nans || stats->infinities)
        printf("not drawn: %" PRId64 " NaN, %" PRId64 " infinite\n", stats->nans,
               stats->infinities);
}

/* An edge that only rounding keeps from zero is shown as zero. */
static double bin_edge(const struct picture *picture, double step, int bin)
{
    const double edge = bin < picture->rows ? picture->low + bin * step : picture->high;
    return !picture->whole_bins && fabs(edge) < step * 1e-3 ? 0 : edge;
}

static void print_histogram(const struct screen *screen, const struct picture *picture)
{
    static const char *const eighths[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
    const double step =
        picture->whole_bins ? 1 : picture->high / picture->rows - picture->low / picture->rows;
    /* Enough digits that neighbouring edges differ. */
    const int digits =
        clamp((int)fmin(log10(fmax(fabs(picture->low), fabs(picture->high)) / step + 1), 20) + 3,
              picture->whole_bins ? 15 : 3, 17);
    int64_t most = 1;
    int width = 1;
    for (int i = 0; i <= picture->rows; i++) {
        most = i < picture->rows && picture->counts[i] > most ? picture->counts[i] : most;
        width = clamp(snprintf(NULL, 0, "%.*g", digits, bin_edge(picture, step, i)), width, 30);
    }
    for (int i = 0; i < picture->rows; i++) {
        int used = printf("%*.*g", width, digits, bin_edge(picture, step, i));
        if (!picture->whole_bins)
            used += printf(" .. %*.*g", width, digits, bin_edge(picture, step, i + 1));
        used += printf("  %*" PRId64 " ", snprintf(NULL, 0, "%" PRId64, most), picture->counts[i]);
        const int length = (int)ceil((double)picture->counts[i] / (double)most * 8 *
                                     clamp(screen->columns - used - 1, 10, 60));
        if (screen->colour)
            set_colour(screen, false, 0.5);
        for (int cell = 0; cell < length / 8; cell++)
            fputs("█", stdout);
        fputs(eighths[length % 8], stdout);
        end_line(screen);
    }
}

/* A character is two cells high: in colour the upper half block shows both, and a shade their mean.
 */
static void print_cells(const struct screen *screen, double upper, double lower)
{
    static const char shades[] = ".:-=+*#%@";
    double mean;
    if (isnan(upper))
        mean = lower;
    else if (isnan(lower))
        mean = upper;
    else
        mean = (upper + lower) / 2;
    if (isnan(mean) || !screen->colour) {
        fputs(screen->colour ? "\033[0m" : "", stdout);
        putchar(isnan(mean) ? ' ' : shades[clamp((int)(mean * 9), 0, 8)]);
        return;
    }
    set_colour(screen, false, isnan(upper) ? lower : upper);
    set_colour(screen, true, isnan(upper) ? upper : lower);
    fputs(isnan(upper) ? "▄" : "▀", stdout);
}

static void print_heatmap(const struct screen *screen, struct picture *picture, bool has_range)
{
    enum { LEGEND = 27 };
    /* Means span less than the values do, so the colours are spread over what is drawn. */
    double low = has_range ? picture->low : INFINITY, high = has_range ? picture->high : -INFINITY,
           *cells = picture->cells;
    const int count = picture->rows * picture->columns;
    for (int i = 0; i < count && !has_range; i++) {
        low = fmin(low, cells[i]);
        high = fmax(high, cells[i]);
    }
    for (int i = 0; i < count; i++)
        cells[i] = (cells[i] / 2 - low / 2) / (high > low ? high / 2 - low / 2 : 1);
    for (int at = 0; at < count; at += 2 * picture->columns) {
        for (int i = at; i < at + picture->columns; i++)
            print_cells(screen, cells[i],
                        i + picture->columns < count ? cells[i + picture->columns] : NAN);
        end_line(screen);
    }
    printf("%.4g ", low);
    for (int i = 0; i < LEGEND; i++)
        print_cells(screen, (i + 0.5) / LEGEND, (i + 0.5) / LEGEND);
    printf("%s %.4g\n", screen->colour ? "\033[0m" : "", high);
}

tnsr_status print_picture(struct session *session, const char *ref, bool is_histogram, int bins)
{
    static struct picture picture;
    const struct screen screen = inspect_screen();
    picture.rows = is_histogram ? bins : 2 * (screen.rows - 4);
    picture.columns = screen.columns;
    TRY((is_histogram ? picture_histogram : picture_heatmap)(session, ref, &picture));
    TRY(inputs_finish(session));
    progress_clear();
    if (!picture.stats.has_finite)
        puts("no finite values");
    else if (is_histogram)
        print_histogram(&screen, &picture);
    else
        print_heatmap(&screen, &picture, session->settings->range.is_given);
    if (picture.outside)
        printf("not drawn: %" PRId64 " outside the range\n", picture.outside);
    print_left_out(&picture.stats);
    return TNSR_OK;
}
