/* Opens cairo, sets text, and saves the drawing. cairo would turn the text of an SVG into outlines,
 * so that is written here, as text. */
#include "canvas.h"

#include <fontconfig/fontconfig.h>
#include <libgen.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/outfile.h"

/* Its own header would need FreeType's. */
cairo_font_face_t *cairo_ft_font_face_create_for_pattern(FcPattern *pattern);

#define FONT_FUNCTIONS(X) \
    X(FcInit)             \
    X(FcNameParse) X(FcPatternDestroy) X(FcUtf8ToUcs4) X(cairo_ft_font_face_create_for_pattern)

struct cairo_functions cairo;
static struct {
    FONT_FUNCTIONS(DYNLIB_POINTER)
} fonts;
static struct dynlib libraries[] = {{{"libcairo.so.2"},
                                     "libcairo2",
                                     (const char *const[]){CAIRO_FUNCTIONS(DYNLIB_NAME) NULL},
                                     &cairo},
                                    {{"libcairo.so.2"},
                                     "libcairo2",
                                     (const char *const[]){FONT_FUNCTIONS(DYNLIB_NAME) NULL},
                                     &fonts}};

static cairo_status_t append(void *stream, const unsigned char *bytes, unsigned count)
{
    return fwrite(bytes, 1, count, stream) == count ? CAIRO_STATUS_SUCCESS : CAIRO_STATUS_NO_MEMORY;
}

static void canvas_close(void *object)
{
    struct canvas *canvas = object;
    cairo.cairo_destroy(canvas->pen);
    cairo.cairo_surface_destroy(canvas->surface);
    for (int i = 0; i < 2; i++) {
        struct memory_stream *own = i ? &canvas->texts : &canvas->file;
        if (own->stream)
            fclose(own->stream);
        free(own->bytes);
    }
}

/* The portable tarball brings a font, and settings that add it to the machine's. */
static void use_own_fonts(void)
{
    char program[PATH_MAX], settings[PATH_MAX + 32] = "";
    if (realpath("/proc/self/exe", program))
        text_append(settings, sizeof settings, "%s/../share/tnsr/fonts.conf", dirname(program));
    if (access(settings, R_OK) == 0)
        setenv("FONTCONFIG_FILE", settings, 0);
}

tnsr_status canvas_open(struct canvas **out, struct arena *arena, const char *path, int width,
                        int height, tnsr_error *error)
{
    const double scale = fmax(sqrt(width / 800.0 * height / 500.0), 0.75);
    use_own_fonts();
    for (int i = 0; i < COUNT_OF(libraries); i++)
        TRY(dynlib_need(&libraries[i], path, error));
    if (!fonts.FcInit())
        return fail_data(error, "%s: fontconfig cannot start", path);
    struct canvas *c = *out = ARENA_NEW(arena, struct canvas, 1);
    TRY_ALLOC(c, error);
    TRY(arena_defer(arena, canvas_close, c, error));
    *c = (struct canvas){path, strcasecmp(strrchr(path, '.'), ".svg") == 0, width / scale,
                         height / scale, 1 / scale};
    c->file.stream = open_memstream(&c->file.bytes, &c->file.size);
    c->texts.stream = open_memstream(&c->texts.bytes, &c->texts.size);
    TRY_ALLOC(c->file.stream && c->texts.stream, error);
    c->surface =
        c->is_svg ? cairo.cairo_svg_surface_create_for_stream(append, c->file.stream, width, height)
                  : cairo.cairo_image_surface_create(CAIRO_FORMAT_RGB24, width, height);
    if (c->is_svg)
        cairo.cairo_svg_surface_set_document_unit(c->surface, CAIRO_SVG_UNIT_PX);
    c->pen = cairo.cairo_create(c->surface);
    cairo.cairo_scale(c->pen, scale, scale);
    cairo.cairo_set_source_rgba(c->pen, 1, 1, 1, 1);
    cairo.cairo_paint(c->pen);
    return TNSR_OK;
}

/* Asks for a font that has all of the text's characters. */
static void choose_font(struct canvas *canvas, const char *text, double size)
{
    char name[4 * LABEL_TEXT] = "DejaVu Sans,sans-serif:hinting=false:charset=41";
    for (FcChar32 code; *text; text += text_character_length(text))
        if (fonts.FcUtf8ToUcs4((const FcChar8 *)text, &code, text_character_length(text)) > 1)
            text_append(name, sizeof name, " %x", code);
    FcPattern *pattern = fonts.FcNameParse((const FcChar8 *)name);
    if (!pattern) {
        error_set(&canvas->failure, TNSR_ERROR_DATA, "%s: out of memory", canvas->path);
        return;
    }
    cairo_font_face_t *face = fonts.cairo_ft_font_face_create_for_pattern(pattern);
    cairo.cairo_set_font_face(canvas->pen, face);
    cairo.cairo_set_font_size(canvas->pen, size);
    cairo.cairo_font_face_destroy(face);
    fonts.FcPatternDestroy(pattern);
}

double canvas_measure(struct canvas *canvas, const char *text, double size)
{
    cairo_text_extents_t extents;
    choose_font(canvas, text, size);
    cairo.cairo_text_extents(canvas->pen, text, &extents);
    return extents.x_advance;
}

static void check_glyphs(struct canvas *canvas, const char *text)
{
    cairo_glyph_t *glyphs = NULL;
    int count = 0;
    cairo.cairo_scaled_font_text_to_glyphs(cairo.cairo_get_scaled_font(canvas->pen), 0, 0, text, -1,
                                           &glyphs, &count, NULL, NULL, NULL);
    for (int i = 0; i < count && canvas->failure.status == TNSR_OK; i++) {
        if (glyphs[i].index)
            continue;
        error_set(&canvas->failure, TNSR_ERROR_DATA, "%s: no font here has all the letters of '%s'",
                  canvas->path, text);
        error_hint(&canvas->failure, "install one, such as Noto, or write an .svg file");
    }
    cairo.cairo_glyph_free(glyphs);
}

static void write_escaped(FILE *out, const char *text)
{
    for (; *text; text++) {
        if (strchr("&<>", *text))
            fprintf(out, "&#%d;", *text);
        else
            putc(*text, out);
    }
}

/* Where the text was shortened, all of it is its tooltip. */
static void write_svg_text(struct canvas *canvas, const char *text, const char *whole, double x,
                           double y, struct text_style style)
{
    static const char *const anchors[] = {"start", "middle", "end"};
    FILE *out = canvas->texts.stream;
    fprintf(out,
            "<text transform=\"translate(%.1f %.1f)%s\" y=\"%.1f\" font-size=\"%.1f\" "
            "text-anchor=\"%s\"%s>",
            x / canvas->pixel, y / canvas->pixel, style.is_upright ? " rotate(-90)" : "",
            0.36 * style.size / canvas->pixel, style.size / canvas->pixel,
            anchors[(int)(2 * style.anchor)], style.is_faint ? " fill=\"#666\"" : "");
    write_escaped(out, text);
    if (strcmp(text, whole) != 0) {
        fputs("<title>", out);
        write_escaped(out, whole);
        fputs("</title>", out);
    }
    fputs("</text>\n", out);
}

void canvas_text(struct canvas *canvas, struct label label, double x, double y, double room,
                 struct text_style style)
{
    const struct label whole = label;
    const double smallest = 0.85 * style.size, grey = style.is_faint ? 0.4 : 0.1;
    double width = canvas_measure(canvas, label.text, style.size);
    if (width > room)
        style.size = fmax(style.size * room / width * 0.99, smallest);
    while ((width = canvas_measure(canvas, label.text, style.size)) > room && label_shorten(&label))
        continue;
    if (!*label.text)
        return;
    if (canvas->is_svg) {
        write_svg_text(canvas, label.text, whole.text, x, y, style);
        return;
    }
    check_glyphs(canvas, label.text);
    cairo.cairo_save(canvas->pen);
    cairo.cairo_translate(canvas->pen, x, y);
    cairo.cairo_rotate(canvas->pen, style.is_upright ? -M_PI / 2 : 0);
    cairo.cairo_move_to(canvas->pen, -style.anchor * width, 0.36 * style.size);
    cairo.cairo_set_source_rgba(canvas->pen, grey, grey, grey, 1);
    cairo.cairo_show_text(canvas->pen, label.text);
    cairo.cairo_restore(canvas->pen);
}

static cairo_status_t finish_svg(struct canvas *canvas)
{
    FILE *out = canvas->file.stream;
    cairo.cairo_surface_finish(canvas->surface);
    if (fflush(out) != 0 || fflush(canvas->texts.stream) != 0 || ferror(canvas->texts.stream) ||
        fseek(out, -(long)strlen("</svg>\n"), SEEK_CUR) != 0)
        return CAIRO_STATUS_NO_MEMORY;
    fprintf(out,
            "<g font-family=\"DejaVu Sans, Verdana, sans-serif\" fill=\"#1a1a1a\" "
            "xml:space=\"preserve\">\n%s</g>\n</svg>\n",
            canvas->texts.bytes);
    return cairo.cairo_surface_status(canvas->surface);
}

tnsr_status canvas_save(struct canvas *canvas, struct arena *arena, tnsr_error *error)
{
    struct outfile *file;
    cairo_status_t status = cairo.cairo_status(canvas->pen);
    if (canvas->failure.status != TNSR_OK)
        return (*error = canvas->failure).status;
    if (status == CAIRO_STATUS_SUCCESS)
        status = canvas->is_svg ? finish_svg(canvas)
                                : cairo.cairo_surface_write_to_png_stream(canvas->surface, append,
                                                                          canvas->file.stream);
    if (status != CAIRO_STATUS_SUCCESS)
        return fail_data(error, "%s: cairo: %s", canvas->path,
                         cairo.cairo_status_to_string(status));
    TRY_ALLOC(fflush(canvas->file.stream) == 0 && !ferror(canvas->file.stream), error);
    TRY(outfile_open(&file, arena, canvas->path, NULL, error));
    TRY(file->bytes.write(&file->bytes, 0, canvas->file.bytes, (int64_t)canvas->file.size, error));
    return outfile_publish(file, false, NULL, error);
}
