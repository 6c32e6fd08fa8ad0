/* Lays a chart out as a figure, with a title, axes, and a legend or a colour bar, and draws it. */
#include <math.h>

#include "analysis/picture.h"
#include "canvas.h"

enum { USUAL_WIDTH = 1200, USUAL_HEIGHT = 750, USUAL_BINS = 50, MOST_MARKED_POINTS = 40 };
enum { SMALL = 10, NORMAL = 12, LARGE = 15, LINE = 19, GAP = 8, EDGE = 14, SWATCH = 24, BAR = 14 };

struct area {
    double left, top, width, height;
};

struct figure {
    struct canvas *canvas;
    struct chart *chart;
    struct area area; /* within the axes */
    struct ticks x_ticks, y_ticks, colour_ticks;
};

static double x_of(const struct figure *f, double value)
{
    return f->area.left + chart_place(&f->chart->x, value) * f->area.width;
}

/* cairo's coordinates have 24 bits, so what lies far outside --range is brought nearer. */
static double y_of(const struct figure *f, double value)
{
    return f->area.top +
           (1 - fmin(fmax(chart_place(&f->chart->y, value), -50), 50)) * f->area.height;
}

static double on_pixel(const struct canvas *canvas, double length)
{
    return round(length / canvas->pixel) * canvas->pixel;
}

static void draw_rule(struct canvas *canvas, struct area area, double grey)
{
    const double thickness = fmax(on_pixel(canvas, 0.7), canvas->pixel);
    cairo.cairo_set_source_rgba(canvas->pen, grey, grey, grey, 1);
    cairo.cairo_rectangle(canvas->pen, on_pixel(canvas, area.left - thickness / 2),
                          on_pixel(canvas, area.top - thickness / 2),
                          on_pixel(canvas, area.width) + thickness,
                          on_pixel(canvas, area.height) + thickness);
    cairo.cairo_fill(canvas->pen);
}

static void draw_box(struct canvas *canvas, struct area a)
{
    for (int i = 0; i < 2; i++) {
        draw_rule(canvas, (struct area){a.left, a.top + i * a.height, a.width, 0}, 0.3);
        draw_rule(canvas, (struct area){a.left + i * a.width, a.top, 0, a.height}, 0.3);
    }
}

static void use_series(const struct figure *f, int series, double opacity)
{
    const int *rgb = series_colours[series % SERIES_COLOURS];
    cairo.cairo_set_source_rgba(f->canvas->pen, rgb[0] / 255.0, rgb[1] / 255.0, rgb[2] / 255.0,
                                opacity);
    cairo.cairo_set_dash(f->canvas->pen, (const double[]){5, 4}, series < SERIES_COLOURS ? 0 : 2,
                         0);
}

/* A point between two gaps is a dot, as are all the points of a short line. */
static void draw_line(const struct figure *f, int series)
{
    const struct chart_series *line = &f->chart->series[series];
    const struct chart_point *points = line->points;
    cairo_t *pen = f->canvas->pen;
    use_series(f, series, f->chart->series_count > 1 ? 0.85 : 1);
    for (int pass = 0; pass < 2; pass++) {
        cairo.cairo_set_line_width(pen, pass ? 5 : 1.4);
        for (int i = 0; i < line->count; i++) {
            const bool starts = i == 0 || isnan(points[i - 1].x + points[i - 1].y),
                       ends = i == line->count - 1 || isnan(points[i + 1].x + points[i + 1].y),
                       is_dot = (starts && ends) || line->count <= MOST_MARKED_POINTS;
            if (isnan(points[i].x + points[i].y) || (pass && !is_dot))
                continue;
            if (starts || pass)
                cairo.cairo_move_to(pen, x_of(f, points[i].x), y_of(f, points[i].y));
            cairo.cairo_line_to(pen, x_of(f, points[i].x), y_of(f, points[i].y));
        }
        cairo.cairo_stroke(pen);
    }
}

static void draw_bins(const struct figure *f, int series, const struct chart_axis *bins)
{
    const struct chart_series *own = &f->chart->series[series];
    const double ground = f->area.top + f->area.height;
    cairo_t *pen = f->canvas->pen;
    cairo.cairo_move_to(pen, x_of(f, bins->from), ground);
    for (int i = 0; i < 2 * own->count; i++) {
        const int bin = i / 2, edge = (i + 1) / 2;
        cairo.cairo_line_to(pen, x_of(f, chart_value(bins, (double)edge / own->count)),
                            own->counts[bin] ? y_of(f, (double)own->counts[bin]) : ground);
    }
    cairo.cairo_line_to(pen, x_of(f, bins->to), ground);
    use_series(f, series, f->chart->series_count > 1 ? 0.2 : 0.55);
    cairo.cairo_fill_preserve(pen);
    use_series(f, series, 1);
    cairo.cairo_set_line_width(pen, 1.2);
    cairo.cairo_stroke(pen);
}

/* Paints the heat map, or else its colour bar, as an image with the figure's own pixels. */
static void draw_colours(const struct figure *f, struct area a, bool is_bar)
{
    const struct chart *chart = f->chart;
    struct canvas *c = f->canvas;
    const int width = (int)lrint(a.width / c->pixel), height = (int)lrint(a.height / c->pixel);
    cairo_surface_t *image = cairo.cairo_image_surface_create(CAIRO_FORMAT_RGB24, width, height);
    unsigned char *bytes = cairo.cairo_image_surface_get_data(image);
    for (int y = 0; bytes && y < height; y++) {
        const double up = 1 - (y + 0.5) / height;
        const int row = chart_find_cell(&chart->rows, chart_value(&chart->y, up));
        uint32_t *pixels =
            (void *)(bytes + (ptrdiff_t)y * cairo.cairo_image_surface_get_stride(image));
        for (int x = 0; x < width; x++) {
            const int column =
                chart_find_cell(&chart->columns, chart_value(&chart->x, (x + 0.5) / width));
            const double level = is_bar ? up : chart_level(chart, row, column);
            int rgb[3];
            picture_heat_colour(level, rgb);
            pixels[x] = isnan(level) ? 0xe6e6e6 : (uint32_t)(rgb[0] << 16 | rgb[1] << 8 | rgb[2]);
        }
    }
    cairo.cairo_surface_mark_dirty(image);
    cairo.cairo_save(c->pen);
    cairo.cairo_translate(c->pen, a.left, a.top);
    cairo.cairo_scale(c->pen, c->pixel, c->pixel);
    cairo.cairo_set_source_surface(c->pen, image, 0, 0);
    cairo.cairo_pattern_set_filter(cairo.cairo_get_source(c->pen), CAIRO_FILTER_NEAREST);
    cairo.cairo_paint(c->pen);
    cairo.cairo_restore(c->pen);
    cairo.cairo_surface_destroy(image);
}

static double widest_tick(struct canvas *canvas, const struct ticks *ticks)
{
    double width = 0;
    for (int i = 0; i < ticks->count; i++)
        width = fmax(width, canvas_measure(canvas, ticks->items[i].text, NORMAL));
    return width;
}

/* The room beside the area that an upright axis takes. */
static double axis_room(struct canvas *canvas, const struct chart_axis *axis,
                        const struct ticks *ticks)
{
    return GAP + widest_tick(canvas, ticks) + (*label_of_axis(axis).text ? LINE + 4 : 0);
}

/* `side` is -1 for the left of the line at x, and 1 for its right. */
static void draw_upright_axis(const struct figure *f, const struct chart_axis *axis,
                              const struct ticks *ticks, double x, int side)
{
    const struct area *a = &f->area;
    for (const struct tick *t = ticks->items; t < ticks->items + ticks->count; t++) {
        const double y = a->top + (1 - t->place) * a->height;
        draw_rule(f->canvas, (struct area){x + fmin(side * 4, 0), y, 4, 0}, 0.3);
        canvas_text(f->canvas, label_of_text(t->text), x + side * GAP, y, INFINITY,
                    (struct text_style){NORMAL, side < 0});
    }
    canvas_text(f->canvas, label_of_axis(axis),
                x + side * (axis_room(f->canvas, axis, ticks) - NORMAL / 2.0),
                a->top + a->height / 2, a->height + LINE, (struct text_style){NORMAL, 0.5, true});
}

static void draw_axes(const struct figure *f)
{
    const struct area *a = &f->area;
    const double bottom = a->top + a->height;
    draw_box(f->canvas, *a);
    draw_upright_axis(f, &f->chart->y, &f->y_ticks, a->left, -1);
    for (const struct tick *t = f->x_ticks.items; t < f->x_ticks.items + f->x_ticks.count; t++) {
        const double x = a->left + t->place * a->width,
                     half = canvas_measure(f->canvas, t->text, NORMAL) / 2 + 2;
        draw_rule(f->canvas, (struct area){x, bottom, 0, 4}, 0.3);
        canvas_text(f->canvas, label_of_text(t->text), fmin(fmax(x, half), f->canvas->width - half),
                    bottom + GAP + NORMAL / 2.0, INFINITY, (struct text_style){NORMAL, 0.5});
    }
    canvas_text(f->canvas, label_of_axis(&f->chart->x), a->left + a->width / 2,
                bottom + GAP + NORMAL / 2.0 + LINE, a->width, (struct text_style){NORMAL, 0.5});
}

/* It lies under the axes, in columns, so that it hides nothing. Returns its height. */
static double lay_legend(const struct figure *f, double top, bool draws)
{
    const struct chart *chart = f->chart;
    const double room = f->canvas->width - 2 * EDGE;
    double width = 0;
    if (chart->series_count < 2)
        return 0;
    for (int i = 0; i < chart->series_count; i++)
        width = fmax(width, SWATCH + 3 * GAP +
                                canvas_measure(f->canvas, label_of_text(chart->series[i].name).text,
                                               NORMAL));
    const int most_rows = (int)fmax(f->canvas->height / 3 / LINE, 1),
              rows = (int)min64(ceil_div(chart->series_count, (int64_t)fmax(room / width, 1)),
                                most_rows),
              columns = (int)ceil_div(chart->series_count, rows);
    width = fmin(width, room / columns);
    for (int i = 0; draws && i < chart->series_count; i++) {
        const int row = i / columns;
        const double x = (f->canvas->width - columns * width) / 2 + i % columns * width + GAP,
                     y = top + (row + 0.5) * LINE;
        use_series(f, i, 1);
        cairo.cairo_set_line_width(f->canvas->pen, 2);
        cairo.cairo_move_to(f->canvas->pen, x, y);
        cairo.cairo_line_to(f->canvas->pen, x + SWATCH, y);
        cairo.cairo_stroke(f->canvas->pen);
        canvas_text(f->canvas, label_of_text(chart->series[i].name), x + SWATCH + GAP, y,
                    width - SWATCH - 2 * GAP + 1, (struct text_style){NORMAL});
    }
    return rows * LINE;
}

static double room_for_tick(void *canvas, const char *text)
{
    return canvas_measure(canvas, text, NORMAL) + 2 * NORMAL;
}

/* Draws what stands above and below the axes, and gives them the room that is left. */
static void lay_out(struct figure *f)
{
    struct canvas *c = f->canvas;
    const struct chart *chart = f->chart;
    struct label notes[MOST_NOTES], title = label_of_text(chart->title);
    double bottom = c->height - GAP, right = c->width - EDGE - GAP;
    const double top = EDGE + (*title.text ? LINE + GAP : 0);
    for (int i = label_notes(chart, notes) - 1; i >= 0; i--) {
        canvas_text(c, notes[i], c->width - EDGE, bottom - SMALL / 2.0, c->width - 2 * EDGE,
                    (struct text_style){SMALL, 1, .is_faint = true});
        bottom -= SMALL + 3;
    }
    bottom -= lay_legend(f, 0, false);
    lay_legend(f, bottom, true);
    bottom -= 2 * GAP + NORMAL + (*label_of_axis(&chart->x).text ? LINE : 0);
    const int most = (int)fmin((bottom - top) / (2.5 * NORMAL) + 1, 9);
    f->y_ticks = ticks_choose(&chart->y, most);
    const double left = EDGE + axis_room(c, &chart->y, &f->y_ticks);
    if (chart->kind == CHART_HEATMAP && chart->has_values) {
        f->colour_ticks = ticks_choose(&chart->colour, most);
        right -= GAP + BAR + axis_room(c, &chart->colour, &f->colour_ticks);
    }
    f->area =
        (struct area){on_pixel(c, left), on_pixel(c, top), on_pixel(c, fmax(right - left, LINE)),
                      on_pixel(c, fmax(bottom - top, LINE))};
    f->x_ticks = ticks_across(&chart->x, f->area.width, room_for_tick, c);
    const double middle = f->area.left + f->area.width / 2;
    canvas_text(c, title, middle, EDGE + LARGE / 2.0, 2 * (fmin(middle, c->width - middle) - GAP),
                (struct text_style){LARGE, 0.5});
}

static void draw_heatmap(const struct figure *f)
{
    const struct area bar = {on_pixel(f->canvas, f->area.left + f->area.width + 2 * GAP),
                             f->area.top, on_pixel(f->canvas, BAR), f->area.height};
    draw_colours(f, f->area, false);
    draw_colours(f, bar, true);
    draw_box(f->canvas, bar);
    draw_upright_axis(f, &f->chart->colour, &f->colour_ticks, bar.left + bar.width, 1);
}

static void draw_series(const struct figure *f, const struct chart_axis *bins)
{
    const struct area *a = &f->area;
    cairo_t *pen = f->canvas->pen;
    for (const struct tick *t = f->y_ticks.items; t < f->y_ticks.items + f->y_ticks.count; t++)
        draw_rule(f->canvas, (struct area){a->left, a->top + (1 - t->place) * a->height, a->width},
                  0.9);
    for (const struct tick *t = f->x_ticks.items; t < f->x_ticks.items + f->x_ticks.count; t++)
        draw_rule(f->canvas, (struct area){a->left + t->place * a->width, a->top, 0, a->height},
                  0.9);
    cairo.cairo_save(pen);
    cairo.cairo_rectangle(pen, a->left, a->top, a->width, a->height);
    cairo.cairo_clip(pen);
    cairo.cairo_set_line_cap(pen, CAIRO_LINE_CAP_ROUND);
    cairo.cairo_set_line_join(pen, CAIRO_LINE_JOIN_ROUND);
    for (int i = 0; i < f->chart->series_count; i++) {
        if (f->chart->kind == CHART_LINES)
            draw_line(f, i);
        else
            draw_bins(f, i, bins);
    }
    cairo.cairo_restore(pen);
}

/* Leaves some air around the data. `bins` gets the span of a histogram's. */
static void pad_axes(struct chart *chart, bool has_range, struct chart_axis *bins)
{
    if (chart->kind == CHART_HEATMAP) {
        axis_pad(&chart->colour, 0);
        return;
    }
    if (chart->kind == CHART_HISTOGRAM) {
        const bool is_constant = chart->x.from == chart->x.to;
        struct chart_axis wider = chart->x;
        axis_pad(&wider, 0);
        const double half = is_constant ? (wider.to - wider.from) / 8 : 0.5 * chart->has_whole_bins;
        *bins = (struct chart_axis){.from = chart->x.from - half, .to = chart->x.to + half};
        chart->x.from = fmin(wider.from, bins->from);
        chart->x.to = fmax(wider.to, bins->to);
        chart->y.to = chart_value(&chart->y, 1.05);
    } else {
        axis_pad(&chart->y, has_range ? 0 : 0.04);
    }
    axis_pad(&chart->x, 0.015);
}

static tnsr_status compute(struct session *session, const struct plot *plot, struct chart *chart)
{
    /* More cells would take more memory than a reader could see of them. */
    enum { MOST_CELLS_ACROSS = 1600 };
    const struct chart_request *request = &plot->request;
    if (plot->kind != CHART_HEATMAP)
        return (plot->kind == CHART_LINES ? chart_lines : chart_histogram)(session, request, chart);
    struct node *matrix = chart_open_matrix(session, request, chart);
    TRY_NODE(session, matrix);
    /* They are fewer than the pixels within the axes, so that each is seen. */
    return chart_heatmap(session, matrix, (int)min64(request->height * 2 / 3, MOST_CELLS_ACROSS),
                         (int)min64(request->width * 2 / 3, MOST_CELLS_ACROSS), chart);
}

tnsr_status plot_as_figure(struct session *session, struct plot plot)
{
    struct chart chart = {0};
    struct chart_axis bins = {0};
    struct figure figure = {.chart = &chart}, *f = &figure;
    plot.request.width = plot.request.width ? plot.request.width : USUAL_WIDTH;
    plot.request.height = plot.request.height ? plot.request.height : USUAL_HEIGHT;
    plot.request.usual_bins = USUAL_BINS;
    TRY(canvas_open(&f->canvas, &session->arena, plot.output, plot.request.width,
                    plot.request.height, session->error));
    TRY(compute(session, &plot, &chart));
    TRY(inputs_finish(session));
    chart.title = plot.title ? plot.title : chart.title;
    if (chart.kind == CHART_LINES && !chart.x.name)
        chart.x.name = "index";
    pad_axes(&chart, session->settings->range.is_given, &bins);
    lay_out(f);
    if (!chart.has_values)
        canvas_text(
            f->canvas,
            label_of_text(chart.left_out.not_positive ? "no positive values" : "no finite values"),
            f->area.left + f->area.width / 2, f->area.top + f->area.height / 2, f->area.width,
            (struct text_style){LARGE, 0.5, .is_faint = true});
    else if (chart.kind == CHART_HEATMAP)
        draw_heatmap(f);
    else
        draw_series(f, &bins);
    draw_axes(f);
    return canvas_save(f->canvas, &session->arena, session->error);
}
