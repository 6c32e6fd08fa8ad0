/* A header's cards as attributes. COMMENT and HISTORY are each a list of lines. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/sizes.h"
#include "base/text.h"
#include "formats/fits/fits.h"
#include "tensor/scalar.h"

enum { LONGEST_NAME = 64 };

struct reading {
    struct fits_handle *h;
    struct attributes *attributes;
    struct arena *arena;
    struct table seen;
    struct names lines[2];
};

static const char *const commentary[] = {"COMMENT", "HISTORY"};

/* FITS allows only printable ASCII, and cfitsio writes nothing else. */
static char *blank_others(char *text)
{
    for (char *at = text; at && *at; at++)
        if (*at < ' ' || *at > '~')
            *at = ' ';
    return text;
}

static bool read_number(char *text, char type, struct attribute *attribute, struct arena *arena)
{
    uint64_t *number = ARENA_NEW(arena, uint64_t, 1);
    int64_t whole;
    attribute->numbers = number;
    if (!number)
        return false;
    if (type == 'L') {
        attribute->dtype = TNSR_BOOL;
        *number = *text == 'T';
    } else if (type == 'I' && text_to_int(text + (*text == '+'), &whole)) {
        attribute->dtype = TNSR_I64;
        *number = (uint64_t)whole;
    } else {
        char *letter = strpbrk(text, "Dd");
        if (letter)
            *letter = 'E';
        attribute->dtype = TNSR_F64;
        scalar_set(TNSR_F64, number, 0, text_to_double(text, NULL));
    }
    return true;
}

/* A long string goes on in CONTINUE cards, so it is asked for by name. */
static bool read_text(struct reading *r, struct attribute *attribute)
{
    char *text = NULL, comment[FLEN_COMMENT];
    int status = 0;
    cfitsio.ffgkls(r->h->file, attribute->name, &text, comment, &status);
    const char *own = blank_others(arena_printf(r->arena, "%s", text && status == 0 ? text : ""));
    r->attributes->is_partial |= status != 0;
    if (text)
        cfitsio.fffree(text, &(int){0});
    attribute->texts = own ? arena_copy(r->arena, (const void *)&own, 1, sizeof own) : NULL;
    return attribute->texts != NULL;
}

/* Of cards with one name the first counts. The others are left out, as are those that have no
 * value or a complex one. */
static bool read_card(struct reading *r, char *card)
{
    char name[FLEN_CARD], value[FLEN_CARD], comment[FLEN_CARD], type = 0;
    int status = 0;
    cfitsio.ffgknm(card, name, &(int){0}, &status);
    if (!*name || names_find((struct names){(const char **)commentary, 2}, name) >= 0)
        return strlen(card) <= 8 || names_add(&r->lines[*name == 'H'], r->arena, card + 8);
    cfitsio.ffpsvc(card, value, comment, &status);
    cfitsio.ffdtyp(value, &type, &status);
    void **place = table_place(&r->seen, r->arena, name, strlen(name));
    if (!place)
        return false;
    if (*place || status != 0 || type == 'X' || strlen(name) > LONGEST_NAME) {
        r->attributes->is_partial = true;
        return true;
    }
    *place = r;
    struct attribute attribute = {arena_printf(r->arena, "%s", name),
                                  .comment = arena_printf(r->arena, "%s", comment)};
    return attribute.name && attribute.comment &&
           (type == 'C' ? read_text(r, &attribute)
                        : read_number(value, type, &attribute, r->arena)) &&
           attributes_add(r->attributes, r->arena, &attribute);
}

static bool is_layout(char *card, bool is_tiled)
{
    const int kind = cfitsio.ffgkcl(card);
    return kind == TYP_STRUC_KEY || kind == TYP_SCAL_KEY || kind == TYP_NULL_KEY ||
           kind == TYP_CONT_KEY || (kind == TYP_CMPRS_KEY && is_tiled) ||
           text_starts_with(card, "DATASUM ") || text_starts_with(card, "LONGSTRN");
}

tnsr_status fits_read_cards(struct fits_handle *h, bool is_tiled, struct attributes *attributes,
                            struct arena *arena, tnsr_error *error)
{
    struct reading r = {h, attributes, arena};
    int count = 0;
    cfitsio.ffghsp(h->file, &count, NULL, &h->status);
    if (count > FITS_MOST_CARDS)
        return fail_data(error, "%s: a header has more cards than the limit of %d", h->bytes->label,
                         FITS_MOST_CARDS);
    for (int i = 1; i <= count; i++) {
        char card[FLEN_CARD] = "";
        if (cfitsio.ffgrec(h->file, i, card, &h->status) == 0 && !is_layout(card, is_tiled))
            TRY_ALLOC(read_card(&r, blank_others(card)), error);
    }
    for (int i = 0; i < COUNT_OF(commentary); i++) {
        struct attribute lines = {commentary[i], .texts = r.lines[i].items, .is_list = true};
        TRY(extents_keep(&lines.shape, arena, &(struct shape){1, {r.lines[i].count}}, error));
        TRY_ALLOC(!lines.texts || attributes_add(attributes, arena, &lines), error);
    }
    return fits_handle_check(h, h->bytes->label, error);
}

bool fits_reserves(const char *name)
{
    static const char *const reserved[] = {"SIMPLE", "XTENSION", "BITPIX", "EXTEND", "PCOUNT",
                                           "GCOUNT", "GROUPS",   "BSCALE", "BZERO",  "BLANK",
                                           "END",    "CONTINUE", "DATASUM"};
    bool found = strncasecmp(name, "NAXIS", 5) == 0 && !name[5 + strspn(name + 5, "0123456789")];
    for (int i = 0; i < COUNT_OF(reserved); i++)
        found |= strcasecmp(name, reserved[i]) == 0;
    return found;
}

static bool is_printable(const char *text)
{
    while (*text >= ' ' && *text <= '~')
        text++;
    return !*text;
}

static bool is_commentary(const char *name)
{
    return strcasecmp(name, commentary[0]) == 0 || strcasecmp(name, commentary[1]) == 0;
}

bool fits_can_hold(const struct attribute *attribute)
{
    const char *name = attribute->name;
    const int64_t count = ELEMENT_COUNT(&attribute->shape);
    if (!*name || strlen(name) > LONGEST_NAME || !is_printable(name) || strchr(name, '=') ||
        fits_reserves(name) || (count != 1 && !is_commentary(name)))
        return false;
    if (!attribute->texts)
        return !is_commentary(name) && !dtype_is_complex(attribute->dtype) &&
               isfinite(scalar_get(attribute->dtype, attribute->numbers, 0));
    bool fits = true;
    for (int64_t i = 0; i < count; i++)
        fits &= is_printable(attribute->texts[i]);
    return fits;
}

void fits_write_card(struct fits_handle *h, const struct attribute *attribute)
{
    const char *comment = attribute->comment ? attribute->comment : "";
    const bool is_plain =
        strlen(attribute->name) <= 8 &&
        !attribute->name[strspn(attribute->name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                                 "abcdefghijklmnopqrstuvwxyz0123456789-_")];
    char name[FLEN_CARD], digits[SCALAR_TEXT];
    snprintf(name, sizeof name, "%s%s", is_plain ? "" : "HIERARCH ", attribute->name);
    if (is_commentary(name)) {
        for (int64_t i = 0; i < ELEMENT_COUNT(&attribute->shape); i++)
            ((*name | 0x20) == 'c' ? cfitsio.ffpcom : cfitsio.ffphis)(h->file, attribute->texts[i],
                                                                      &h->status);
        return;
    }
    if (attribute->texts) {
        cfitsio.ffpkls(h->file, name, attribute->texts[0], comment, &h->status);
        return;
    }
    const long double value = scalar_get(attribute->dtype, attribute->numbers, 0);
    /* With too few digits for its integer part, 100 would be written 1.E+02. */
    const int least = value != 0 && fabsl(value) < 1e15 ? (int)log10l(fabsl(value)) + 1 : 1;
    if (attribute->dtype == TNSR_BOOL)
        cfitsio.ffpkyl(h->file, name, value != 0, comment, &h->status);
    else if (dtype_is_float(attribute->dtype))
        cfitsio.ffpkyd(h->file, name, (double)value,
                       -(int)max64(scalar_shortest(digits, attribute->dtype, (double)value), least),
                       comment, &h->status);
    else if (value < 0)
        cfitsio.ffpkyj(h->file, name, (LONGLONG)value, comment, &h->status);
    else
        cfitsio.ffpkyuj(h->file, name, (ULONGLONG)value, comment, &h->status);
}
