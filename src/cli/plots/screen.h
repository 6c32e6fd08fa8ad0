/* The terminal as something to draw on: its size and colours, and the axes around a grid of
 * characters. */
#ifndef TNSR_CLI_PLOTS_SCREEN_H
#define TNSR_CLI_PLOTS_SCREEN_H

#include "../table.h"
#include "plots.h"

struct screen {
    int rows, columns;
    bool is_terminal, colour, true_colour;
};

/* Of standard output; 80 by 24 where that is no terminal. */
struct screen screen_inspect(void);
/* NULL is the terminal's own colour. */
void screen_colour(const struct screen *screen, bool background, const int rgb[3]);
void screen_end_line(const struct screen *screen);
/* Prints it within that many columns, and returns how many it took. */
int screen_print(struct label label, int columns);

struct frame {
    const struct chart_axis *x, *y;
    struct ticks ticks; /* of y */
    int rows, columns;
    int margin; /* the columns to the left of the grid */
};

struct frame frame_around(const struct chart_axis *x, const struct chart_axis *y, int rows);
void frame_begin_row(const struct frame *frame, int row);
void frame_print_bottom(const struct frame *frame);

#endif
