/* A binary table is no tensor, but each of its columns of numbers is one, at strides. */
#include <stdlib.h>
#include <strings.h>

#include "base/sizes.h"
#include "base/text.h"
#include "formats/fits/fits.h"

struct fits_column {
    const char *units;
    const struct column_type *type;
    int64_t offset, repeat;
    struct extents shape; /* of one cell */
    double scale, zero;
    int64_t blank;
    bool has_blank;
};

static const struct column_type {
    char letter;
    int bits;
    tnsr_dtype dtype;
    const char *holds; /* where that is no tensor */
} types[] = {{'L', 8, TNSR_BOOL},
             {'B', 8, TNSR_U8},
             {'I', 16, TNSR_I16},
             {'J', 32, TNSR_I32},
             {'K', 64, TNSR_I64},
             {'E', 32, TNSR_F32},
             {'D', 64, TNSR_F64},
             {'C', 64, TNSR_C64},
             {'M', 128, TNSR_C128},
             {'A', 8, .holds = "text"},
             {'X', 1, .holds = "bits"},
             {'P', 64, .holds = "arrays of varying length"},
             {'Q', 128, .holds = "arrays of varying length"}};

struct key {
    char text[FLEN_KEYWORD];
};

static struct key key_of(const char *stem, int index)
{
    struct key key = {""};
    text_append(key.text, sizeof key.text, "%s%d", stem, index + 1);
    return key;
}

static tnsr_status read_cell_shape(struct fits_handle *h, int index, struct fits_column *column,
                                   struct arena *arena, tnsr_error *error)
{
    LONGLONG extents[TNSR_MAX_RANK];
    struct shape shape = {column->repeat != 1, {column->repeat}};
    char text[FLEN_VALUE];
    int rank = 0;
    if (!column->type->holds && *fits_handle_text(h, key_of("TDIM", index).text, text) &&
        cfitsio.ffgtdmll(h->file, index + 1, TNSR_MAX_RANK, &rank, extents, &(int){0}) == 0 &&
        rank < TNSR_MAX_RANK) {
        struct shape stated = {rank};
        for (int i = 0; i < rank; i++)
            stated.dims[rank - 1 - i] = extents[i];
        if (shape_check(&stated, TNSR_ERROR_DATA, NULL) == TNSR_OK &&
            shape_count(&stated) <= column->repeat)
            shape = stated;
    }
    return extents_keep(&column->shape, arena, &shape, error);
}

static tnsr_status read_column(struct fits_handle *h, int index, struct hdu *table,
                               struct arena *arena, tnsr_error *error)
{
    struct fits_column *column = &table->columns[index];
    char text[FLEN_VALUE], *letter;
    const char *form = fits_handle_text(h, key_of("TFORM", index).text, text);
    LONGLONG blank = 0;
    form += strspn(form, " ");
    column->repeat = strtoll(form, &letter, 10);
    column->repeat = letter == form ? 1 : column->repeat;
    for (int i = 0; i < COUNT_OF(types); i++)
        column->type = types[i].letter == (*letter & ~0x20) ? &types[i] : column->type;
    if (!column->type || column->repeat < 0 || column->repeat > INT32_MAX)
        return fail_data(error, "%s: bad FITS: HDU %d has the TFORM '%s'", h->bytes->label,
                         table->number, form);
    column->offset = table->row_bytes;
    table->row_bytes += ceil_div(column->repeat * column->type->bits, 8);
    column->scale = fits_handle_number(h, key_of("TSCAL", index).text, 1);
    column->zero = fits_handle_number(h, key_of("TZERO", index).text, 0);
    column->has_blank = cfitsio.ffgky(h->file, TLONGLONG, key_of("TNULL", index).text, &blank, NULL,
                                      &(int){0}) == 0;
    column->blank = blank;
    column->units =
        arena_printf(arena, "%s", fits_handle_text(h, key_of("TUNIT", index).text, text));
    TRY_ALLOC(column->units, error);
    return read_cell_shape(h, index, column, arena, error);
}

tnsr_status fits_describe_table(struct fits_handle *h, struct hdu *hdu, struct arena *arena,
                                tnsr_error *error)
{
    const double count = fits_handle_number(h, "TFIELDS", 0),
                 rows = fits_handle_number(h, "NAXIS2", 0);
    struct names names = {0};
    char text[FLEN_VALUE];
    hdu->columns =
        ARENA_NEW(arena, struct fits_column, count >= 0 && count < 1000 ? (int)count : 0);
    TRY_ALLOC(hdu->columns, error);
    for (int i = 0; i < count && count < 1000; i++) {
        const char *name = fits_handle_text(h, key_of("TTYPE", i).text, text);
        TRY(read_column(h, i, hdu, arena, error));
        TRY_ALLOC(names_add(&names, arena, *name ? name : key_of("col", i).text), error);
    }
    if ((double)hdu->row_bytes != fits_handle_number(h, "NAXIS1", 0) ||
        !(rows >= 0 && rows < INT64_C(1) << 48) ||
        rows * (double)hdu->row_bytes > (double)(hdu->end - hdu->data_start))
        return fail_data(error, "%s: bad FITS: the columns of HDU %d do not fill its rows",
                         h->bytes->label, hdu->number);
    hdu->entry->unsupported = (struct entry_unsupported){"a table", .is_native = true};
    hdu->entry->fields = ARENA_COPY(arena, names);
    TRY_ALLOC(hdu->entry->fields, error);
    return extents_keep(&hdu->entry->shape, arena, &(struct shape){1, {(int64_t)rows}}, error);
}

static tnsr_status describe_column(const struct hdu *table, const struct fits_column *column,
                                   struct tensor_entry *entry, struct arena *arena,
                                   tnsr_error *error)
{
    struct shape shape = {1 + column->shape.rank, {table->entry->shape.dims[0]}};
    int64_t strides[TNSR_MAX_RANK] = {table->row_bytes}, span;
    COPY_ITEMS(shape.dims + 1, column->shape.dims, column->shape.rank);
    dims_strides(column->shape.rank, column->shape.dims, strides + 1);
    for (int i = 1; i < shape.rank; i++)
        strides[i] *= column->type->bits / 8;
    entry->dtype = column->type->dtype;
    entry->location = table->data_start + column->offset;
    entry->storage.big_endian = true;
    TRY(extents_keep(&entry->shape, arena, &shape, error));
    TRY_ALLOC((!*column->units ||
               attributes_set_text(&entry->attributes, arena, "units", column->units)) &&
                  fits_set_decoding(entry, column->scale, column->zero,
                                    column->has_blank ? &column->blank : NULL, arena),
              error);
    return entry_set_strides(entry, arena, strides, &span, error);
}

/* Names are the same in either case, unless only that tells them apart. */
tnsr_status fits_find_column(struct container *container, const struct hdu *table, const char *name,
                             struct tensor_entry **entry, tnsr_error *error)
{
    const struct names names = *table->entry->fields;
    const char *wanted = strchr(name, '/') + 1;
    int index = names_find(names, wanted);
    for (int i = 0; i < names.count && index < 0; i++)
        index = strcasecmp(names.items[i], wanted) == 0 ? i : index;
    if (index < 0)
        return TNSR_OK;
    const struct fits_column *column = &table->columns[index];
    struct hdu *own = ARENA_COPY(container->arena, *table);
    TRY_ALLOC(own, error);
    TRY(container_make_entry(container, name, entry, error));
    own->stored = column->type->dtype;
    (*entry)->format_data = own;
    (*entry)->field = names.items[index];
    if (column->type->holds)
        return entry_refuse(*entry, container->arena, error, "the column holds %s",
                            column->type->holds);
    return describe_column(table, column, *entry, container->arena, error);
}
