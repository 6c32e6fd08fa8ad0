/* Finds out what the terminal can show, and prints colours, labels and axes on it. */
#include "screen.h"

#include <math.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

struct screen screen_inspect(void)
{
    struct winsize size;
    const char *no_colour = getenv("NO_COLOR"), *term = getenv("TERM"),
               *depth = getenv("COLORTERM");
    const bool is_terminal = isatty(STDOUT_FILENO);
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0)
        size = (struct winsize){.ws_row = 24, .ws_col = 80};
    return (struct screen){
        (int)max64(size.ws_row, 12), (int)max64(size.ws_col, 48), is_terminal,
        is_terminal && !(no_colour && *no_colour) && !(term && strcmp(term, "dumb") == 0),
        depth && (strcmp(depth, "truecolor") == 0 || strcmp(depth, "24bit") == 0)};
}

void screen_colour(const struct screen *screen, bool background, const int rgb[3])
{
    if (!screen->colour)
        return;
    if (!rgb) {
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

void screen_end_line(const struct screen *screen)
{
    puts(screen->colour ? "\033[0m" : "");
}

int screen_print(struct label label, int columns)
{
    while (width_of(label.text) > columns && label_shorten(&label))
        continue;
    fputs(label.text, stdout);
    return width_of(label.text);
}

static int cell_of(double place, int count)
{
    return (int)fmin(fmax(floor(place * count), 0), count - 1);
}

struct frame frame_around(const struct chart_axis *x, const struct chart_axis *y, int rows)
{
    struct frame frame = {x, y, ticks_choose(y, (int)min64(rows / 3 + 1, 8)), rows, .margin = 2};
    for (int i = 0; i < frame.ticks.count; i++)
        frame.margin = (int)max64(frame.margin, width_of(frame.ticks.items[i].text) + 2);
    return frame;
}

void frame_begin_row(const struct frame *frame, int row)
{
    const char *text = NULL;
    for (int i = 0; i < frame->ticks.count; i++)
        if (cell_of(1 - frame->ticks.items[i].place, frame->rows) == row)
            text = frame->ticks.items[i].text;
    printf("%*s %s", frame->margin - 2, text ? text : "", text ? "┤" : "│");
}

static double room_for(void *context, const char *text)
{
    (void)context;
    return width_of(text) + 3;
}

void frame_print_bottom(const struct frame *frame)
{
    const struct ticks ticks = ticks_across(frame->x, frame->columns, room_for, NULL);
    const struct label name = label_of_axis(frame->x);
    int used = 0;
    printf("%*s└", frame->margin - 1, "");
    for (int column = 0; column < frame->columns; column++) {
        bool has_tick = false;
        for (int i = 0; i < ticks.count; i++)
            has_tick |= cell_of(ticks.items[i].place, frame->columns) == column;
        fputs(has_tick ? "┬" : "─", stdout);
    }
    putchar('\n');
    for (const struct tick *t = ticks.items; t < ticks.items + ticks.count; t++) {
        const int width = width_of(t->text),
                  start = frame->margin + (int)min64(cell_of(t->place, frame->columns) - width / 2,
                                                     frame->columns - width);
        if (start > used || used == 0)
            used += printf("%*s%s", (int)max64(start - used, 0), "", t->text);
    }
    putchar('\n');
    if (!*name.text)
        return;
    printf("%*s", frame->margin + (int)max64((frame->columns - width_of(name.text)) / 2, 0), "");
    screen_print(name, (int)max64(frame->columns, 40));
    putchar('\n');
}
