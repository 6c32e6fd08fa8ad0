/* A PNG or SVG drawing, made by cairo. Lengths are in points of a figure of about 800 by 500,
 * whatever its pixels. */
#ifndef TNSR_CLI_PLOTS_CANVAS_H
#define TNSR_CLI_PLOTS_CANVAS_H

#include <cairo/cairo-svg.h>

#include "base/dynlib.h"
#include "plots.h"

/* clang-format off */
#define CAIRO_FUNCTIONS(X) \
    X(cairo_create) X(cairo_destroy) X(cairo_status) X(cairo_status_to_string) X(cairo_save) \
    X(cairo_restore) X(cairo_scale) X(cairo_translate) X(cairo_rotate) X(cairo_move_to) \
    X(cairo_line_to) X(cairo_rectangle) X(cairo_stroke) X(cairo_fill) X(cairo_fill_preserve) \
    X(cairo_clip) X(cairo_paint) X(cairo_set_source_rgba) X(cairo_set_source_surface) \
    X(cairo_get_source) X(cairo_pattern_set_filter) X(cairo_set_line_width) \
    X(cairo_set_line_cap) X(cairo_set_line_join) X(cairo_set_dash) X(cairo_set_font_face) \
    X(cairo_set_font_size) X(cairo_font_face_destroy) X(cairo_get_scaled_font) \
    X(cairo_scaled_font_text_to_glyphs) X(cairo_glyph_free) X(cairo_text_extents) \
    X(cairo_show_text) X(cairo_image_surface_create) X(cairo_image_surface_get_data) \
    X(cairo_image_surface_get_stride) X(cairo_surface_mark_dirty) X(cairo_surface_finish) \
    X(cairo_surface_destroy) X(cairo_surface_status) X(cairo_surface_write_to_png_stream) \
    X(cairo_svg_surface_create_for_stream) X(cairo_svg_surface_set_document_unit)
/* clang-format on */

extern struct cairo_functions {
    CAIRO_FUNCTIONS(DYNLIB_POINTER)
} cairo;

struct canvas {
    const char *path;
    bool is_svg;
    double width, height, pixel; /* the last is the length of one */
    cairo_surface_t *surface;
    cairo_t *pen;
    struct memory_stream {
        FILE *stream;
        char *bytes;
        size_t size;
    } file, texts;
    tnsr_error failure; /* the first, which canvas_save reports */
};

struct text_style {
    double size;
    double anchor;   /* 0 at its start, 0.5 in its middle, or 1 at its end */
    bool is_upright; /* it reads upward */
    bool is_faint;
};

/* It ends with the arena. */
tnsr_status canvas_open(struct canvas **canvas, struct arena *arena, const char *path, int width,
                        int height, tnsr_error *error);
double canvas_measure(struct canvas *canvas, const char *text, double size);
/* Puts the middle of its height at the point, and shortens it to fit the room. */
void canvas_text(struct canvas *canvas, struct label label, double x, double y, double room,
                 struct text_style style);
tnsr_status canvas_save(struct canvas *canvas, struct arena *arena, tnsr_error *error);

#endif
