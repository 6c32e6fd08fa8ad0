/* Makes the header of a new HDU: the cards that lay its data out, and then its attributes. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <strings.h>

#include "base/sizes.h"
#include "base/text.h"
#include "formats/fits/fits.h"
#include "formats/fixed_header.h"
#include "tensor/scalar.h"

#define BLANK_CHECKSUM "CHECKSUM= '0000000000000000'"
enum { CHECKSUM_AT = 11, CHECKSUM_LETTERS = 16 };

static tnsr_status add_card(struct spool *cards, const char *text, tnsr_error *error)
{
    char card[FITS_CARD + 1];
    snprintf(card, sizeof card, "%-80.80s", text);
    return spool_append(cards, card, FITS_CARD, error);
}

static tnsr_status add_value(struct spool *cards, const char *name, const char *value,
                             tnsr_error *error)
{
    char card[FLEN_CARD] = "";
    text_append(card, sizeof card, "%-8s= %20s", name, value);
    return add_card(cards, card, error);
}

static tnsr_status add_number(struct spool *cards, const char *name, tnsr_dtype dtype,
                              long double value, tnsr_error *error)
{
    char text[SCALAR_TEXT], *letter = strchr(scalar_format(text, dtype, value), 'e');
    if (letter)
        *letter = 'E';
    return add_value(cards, name, text, error);
}

static tnsr_status add_decoding(const struct writer *writer, struct spool *cards,
                                const struct tensor_entry *entry, tnsr_error *error)
{
    const struct attribute *fill = attributes_find(&entry->attributes, "_FillValue");
    const double scale = attributes_number(&entry->attributes, "scale_factor", 1),
                 offset = attributes_number(&entry->attributes, "add_offset", 0),
                 zero = fits_zero_of(entry->dtype);
    if (!isfinite(scale) || !isfinite(offset + scale * zero))
        return fixed_refuse_attribute(writer, "scale_factor", error);
    if (scale != 1 || offset != 0) {
        TRY(add_number(cards, "BSCALE", TNSR_F64, scale, error));
        TRY(add_number(cards, "BZERO", TNSR_F64, offset + scale * zero, error));
    } else if (zero != 0) {
        TRY(add_value(cards, "BSCALE", "1", error));
        TRY(add_number(cards, "BZERO", zero < 0 ? TNSR_I64 : TNSR_U64, zero, error));
    }
    if (!fill)
        return TNSR_OK;
    const long double blank = fill->texts ? 0 : scalar_get(fill->dtype, fill->numbers, 0);
    if (dtype_is_float(entry->dtype) ? !isnan(blank) : fill->texts || fill->dtype != entry->dtype)
        return fixed_refuse_attribute(writer, fill->name, error);
    return dtype_is_float(entry->dtype) ? TNSR_OK
                                        : add_number(cards, "BLANK", TNSR_I64, blank - zero, error);
}

static tnsr_status add_layout(struct spool *cards, const struct tensor_entry *entry,
                              bool is_primary, tnsr_error *error)
{
    const int rank = entry ? entry->shape.rank : 0, bits = entry ? dtype_bits(entry->dtype) : 8;
    TRY(is_primary ? add_value(cards, "SIMPLE", "T", error)
                   : add_card(cards, "XTENSION= 'IMAGE   '", error));
    TRY(add_number(cards, "BITPIX", TNSR_I64, entry && dtype_is_float(entry->dtype) ? -bits : bits,
                   error));
    TRY(add_number(cards, "NAXIS", TNSR_I64, rank, error));
    for (int i = 1; i <= rank; i++) {
        char name[FLEN_KEYWORD] = "";
        text_append(name, sizeof name, "NAXIS%d", i);
        TRY(add_number(cards, name, TNSR_I64, entry->shape.dims[rank - i], error));
    }
    if (is_primary)
        return add_value(cards, "EXTEND", "T", error);
    TRY(add_value(cards, "PCOUNT", "0", error));
    return add_value(cards, "GCOUNT", "1", error);
}

/* A name that only says which HDU it was, as 2 and SCI,2 do, leaves the EXTNAME as it is. */
static bool needs_extname(const struct writer *writer, const struct tensor_entry *entry)
{
    const char *old = attributes_text(&entry->attributes, "EXTNAME");
    return !writer->is_anonymous && entry->name[strspn(entry->name, "0123456789")] &&
           !(old && strncasecmp(entry->name, old, strlen(old)) == 0 &&
             entry->name[strlen(old)] == ',');
}

static tnsr_status write_own_cards(const struct writer *writer, const struct tensor_entry *entry,
                                   struct fits_handle *h, tnsr_error *error)
{
    struct attributes own = entry->attributes;
    TRY_ALLOC(attributes_copy(&own, writer->arena) &&
                  (!needs_extname(writer, entry) ||
                   attributes_set_text(&own, writer->arena, "EXTNAME", entry->name)),
              error);
    attributes_remove_named(&own, "scale_factor add_offset _FillValue CHECKSUM");
    for (int i = 0; i < own.count; i++) {
        if (!fits_can_hold(&own.items[i]))
            return fixed_refuse_attribute(writer, own.items[i].name, error);
        fits_write_card(h, &own.items[i]);
    }
    return TNSR_OK;
}

/* Those of another format's file are kept as far as cards can hold them. */
static tnsr_status write_root_cards(const struct writer *writer, const struct tensor_entry *entry,
                                    struct fits_handle *h, tnsr_error *error)
{
    const struct group *root = groups_find_root(writer->groups, writer->group_count);
    for (int i = 0; root && i < root->attributes.count; i++) {
        const struct attribute *own = &root->attributes.items[i];
        if (!fits_can_hold(own) && names_find(writer->withdrawn, own->name) >= 0)
            return fixed_refuse_attribute(writer, own->name, error);
        if (fits_can_hold(own) &&
            !(entry && !own->is_list && attributes_find(&entry->attributes, own->name)))
            fits_write_card(h, own);
    }
    return TNSR_OK;
}

/* cfitsio spells the cards into a scratch header, from which they are taken. */
static tnsr_status add_attributes(const struct writer *writer, const struct tensor_entry *entry,
                                  bool is_primary, struct fits_handle *h, struct spool *cards,
                                  tnsr_error *error)
{
    int before = 0, count = 0;
    TRY(fits_handle_open(h, true, writer->file->path, error));
    cfitsio.ffcrimll(h->file, BYTE_IMG, 0, NULL, &h->status);
    cfitsio.ffghsp(h->file, &before, NULL, &h->status);
    if (is_primary)
        TRY(write_root_cards(writer, entry, h, error));
    if (entry)
        TRY(write_own_cards(writer, entry, h, error));
    cfitsio.ffghsp(h->file, &count, NULL, &h->status);
    if (count > FITS_MOST_CARDS - 2 * TNSR_MAX_RANK)
        return fail_data(error, "%s: a header would have more cards than the limit of %d",
                         writer->file->path, FITS_MOST_CARDS);
    for (int i = before + 1; i <= count; i++) {
        char card[FLEN_CARD] = "";
        cfitsio.ffgrec(h->file, i, card, &h->status);
        TRY(add_card(cards, card, error));
    }
    return fits_handle_check(h, writer->file->path, error);
}

tnsr_status fits_make_header(const struct writer *writer, const struct tensor_entry *entry,
                             bool is_primary, struct fits_header *header, tnsr_error *error)
{
    struct fits_handle h = {0};
    bool has_sums = entry && attributes_find(&entry->attributes, "CHECKSUM");
    for (int i = 0; !entry && i < writer->count; i++)
        has_sums |= attributes_find(&writer->entries[i]->attributes, "CHECKSUM") != NULL;
    TRY(spool_create(&header->cards, writer->arena, INT64_MAX, error));
    struct spool *cards = header->cards;
    TRY(add_layout(cards, entry, is_primary, error));
    if (entry)
        TRY(add_decoding(writer, cards, entry, error));
    const tnsr_status status = add_attributes(writer, entry, is_primary, &h, cards, error);
    fits_handle_close(&h);
    TRY(status);
    header->sums = has_sums ? cards->size : 0;
    for (int i = 0; i < 2 && has_sums; i++)
        TRY(add_card(cards, BLANK_CHECKSUM, error));
    TRY(add_card(cards, "END", error));
    while (cards->size % FITS_BLOCK)
        TRY(add_card(cards, "", error));
    return TNSR_OK;
}

/* The letters of CHECKSUM make the sum of the whole HDU all ones. */
tnsr_status fits_set_sums(const struct fits_header *header, uint32_t datasum, tnsr_error *error)
{
    struct spool *cards = header->cards;
    char *checksum = cards->bytes.memory + header->sums, text[FITS_CARD + 1];
    uint32_t sum = datasum;
    memset(text, ' ', FITS_CARD);
    text[snprintf(text, sizeof text, "DATASUM = '%-8" PRIu32 "'", datasum)] = ' ';
    memcpy(checksum + FITS_CARD, text, FITS_CARD);
    TRY(fits_add_to_sum(&cards->bytes, cards->size, 0, cards->size, &sum, error));
    cfitsio.ffesum(sum, true, text);
    memcpy(checksum + CHECKSUM_AT, text, CHECKSUM_LETTERS);
    return TNSR_OK;
}
