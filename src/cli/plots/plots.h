/* Draws the charts of tnsr show, in the terminal or as a figure. */
#ifndef TNSR_CLI_PLOTS_PLOTS_H
#define TNSR_CLI_PLOTS_PLOTS_H

#include "../command.h"
#include "analysis/charts/chart.h"

struct plot {
    enum chart_kind kind;
    struct chart_request request; /* its width and height are 0 unless given */
    const char *title;
    const char *output;
};

tnsr_status plot_in_terminal(struct session *session, struct plot plot);
tnsr_status plot_as_figure(struct session *session, struct plot plot);

/* labels.c */
enum { MOST_TICKS = 24, TICK_TEXT = 48, LABEL_TEXT = 1024, MOST_NOTES = 4 };

struct ticks {
    int count;
    struct tick {
        double place;
        char text[TICK_TEXT];
    } items[MOST_TICKS];
};

/* At round numbers or dates. */
struct ticks ticks_choose(const struct chart_axis *axis, int most);
/* As many as stand side by side in that length, by a measure of the room that a text needs. */
struct ticks ticks_across(const struct chart_axis *axis, double length,
                          double (*measure)(void *context, const char *text), void *context);
/* Adds a share of its span at both ends, and gives a span to an axis that has none. */
void axis_pad(struct chart_axis *axis, double share);

struct label {
    char text[LABEL_TEXT];
};

/* Users' text, with what cannot be shown written as \xNN. */
struct label label_of_text(const char *text);
/* "NAME (UNITS)", or as much of that as is known. */
struct label label_of_axis(const struct chart_axis *axis);
/* Takes the character in the middle out, and marks the place. False once none is left. */
bool label_shorten(struct label *label);
/* The lines that say what a chart leaves out. It returns their number. */
int label_notes(const struct chart *chart, struct label notes[MOST_NOTES]);
/* Of red, green and blue, from 0 to 255. After ten, they come again. */
enum { SERIES_COLOURS = 10 };
extern const int series_colours[SERIES_COLOURS][3];

#endif
