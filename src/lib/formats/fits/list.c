/* Lists a FITS file's HDUs, and finds them by name. The format's rows are here too. */
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "base/sizes.h"
#include "base/text.h"
#include "formats/fits/fits.h"

extern const struct format format_fits, format_fits_image;

double fits_zero_of(tnsr_dtype dtype)
{
    if (dtype == TNSR_I8)
        return INT8_MIN;
    return dtype_table[dtype].kind == TNSR_KIND_UINT && dtype != TNSR_U8
               ? ldexp(1, dtype_bits(dtype) - 1)
               : 0;
}

bool fits_set_decoding(struct tensor_entry *entry, double scale, double zero, const int64_t *blank,
                       struct arena *arena)
{
    struct attributes *attributes = &entry->attributes;
    const tnsr_dtype stored = entry->dtype;
    tnsr_dtype other = stored;
    if (dtype_is_integer(stored) && stored != TNSR_BOOL)
        dtype_of_kind(stored == TNSR_U8 ? TNSR_KIND_INT : TNSR_KIND_UINT, dtype_bits(stored),
                      &other);
    if (other != stored && scale == 1 && zero == fits_zero_of(other))
        entry->dtype = other;
    else if ((scale != 1 || zero != 0) &&
             !(attributes_set_number(attributes, arena, "scale_factor", TNSR_F64, scale) &&
               attributes_set_number(attributes, arena, "add_offset", TNSR_F64, zero)))
        return false;
    if (!blank || other == stored || *blank < dtype_table[stored].min ||
        *blank > dtype_table[stored].max)
        return true;
    int64_t *fill = ARENA_COPY(arena, *blank);
    if (fill && entry->dtype != stored)
        fits_flip_signs(stored, fill, 1);
    return fill && attributes_set(
                       attributes, arena,
                       &(struct attribute){"_FillValue", .dtype = entry->dtype, .numbers = fill});
}

static tnsr_status read_tiles(struct fits_handle *h, struct tensor_entry *entry,
                              struct arena *arena, tnsr_error *error)
{
    const int rank = entry->shape.rank;
    int64_t *tile = ARENA_NEW(arena, int64_t, rank);
    TRY_ALLOC(tile, error);
    for (int i = 0; i < rank; i++) {
        char key[FLEN_KEYWORD] = "";
        const double extent = (double)entry->shape.dims[rank - 1 - i];
        text_append(key, sizeof key, "ZTILE%d", i + 1);
        tile[rank - 1 - i] =
            (int64_t)fmax(fmin(fits_handle_number(h, key, i ? 1 : extent), extent), 1);
    }
    entry->storage.chunk = tile;
    return TNSR_OK;
}

static tnsr_status describe_image(struct fits_handle *h, struct hdu *hdu, struct arena *arena,
                                  tnsr_error *error)
{
    struct tensor_entry *entry = hdu->entry;
    LONGLONG extents[TNSR_MAX_RANK] = {0}, blank = 0;
    struct shape shape = {0};
    int bits = 0;
    cfitsio.ffgiprll(h->file, TNSR_MAX_RANK, &bits, &shape.rank, extents, &h->status);
    TRY(fits_handle_check(h, h->bytes->label, error));
    if (shape.rank == 0) {
        entry->unsupported = (struct entry_unsupported){"a header with no data",
                                                        .holds_nothing = true, .is_native = true};
        return TNSR_OK;
    }
    if (fits_handle_number(h, "GROUPS", 0) != 0 && extents[0] == 0)
        return entry_refuse(entry, arena, error, "FITS's random groups");
    for (int i = 0; i < shape.rank && shape.rank <= TNSR_MAX_RANK; i++)
        shape.dims[shape.rank - 1 - i] = extents[i];
    const tnsr_kind of_integers = bits == 8 ? TNSR_KIND_UINT : TNSR_KIND_INT;
    if (shape.rank > (hdu->is_tiled ? FITS_MOST_TILED_AXES : TNSR_MAX_RANK) || abs(bits) < 8 ||
        bits == -8 || shape_check(&shape, TNSR_ERROR_DATA, NULL) != TNSR_OK ||
        !dtype_of_kind(bits < 0 ? TNSR_KIND_FLOAT : of_integers, abs(bits), &entry->dtype))
        return entry_refuse(entry, arena, error, "its shape or its BITPIX is past the limits");
    TRY(extents_keep(&entry->shape, arena, &shape, error));
    const bool has_blank =
        cfitsio.ffgky(h->file, TLONGLONG, "BLANK", &blank, NULL, &(int){0}) == 0 ||
        (hdu->is_tiled &&
         cfitsio.ffgky(h->file, TLONGLONG, "ZBLANK", &blank, NULL, &(int){0}) == 0);
    hdu->stored = entry->dtype;
    entry->location = hdu->data_start;
    entry->storage.big_endian = true;
    TRY_ALLOC(fits_set_decoding(entry, fits_handle_number(h, "BSCALE", 1),
                                fits_handle_number(h, "BZERO", 0),
                                has_blank ? &(int64_t){blank} : NULL, arena),
              error);
    return hdu->is_tiled ? read_tiles(h, entry, arena, error) : TNSR_OK;
}

/* Some writers leave out the padding of the last block. A file that ends within that was cut. */
static tnsr_status check_end(struct fits_handle *h, const struct hdu *hdu, tnsr_error *error)
{
    double count = fits_handle_number(h, "NAXIS", 0) > 0;
    for (int i = 1; hdu->end > h->size && i <= fits_handle_number(h, "NAXIS", 0); i++) {
        char key[FLEN_KEYWORD] = "";
        text_append(key, sizeof key, "NAXIS%d", i);
        count *= fits_handle_number(h, key, 0);
    }
    const double bytes =
        (count + fits_handle_number(h, "PCOUNT", 0)) * fabs(fits_handle_number(h, "BITPIX", 8)) / 8;
    if (hdu->end < hdu->data_start || hdu->data_start <= hdu->start)
        return fail_data(error, "%s: bad FITS: HDU %d has a negative size", h->bytes->label,
                         hdu->number);
    if (hdu->end <= h->size ||
        (hdu->end - h->size < FITS_BLOCK && (double)hdu->data_start + bytes == (double)h->size))
        return TNSR_OK;
    return fail_data(error, "%s: truncated: it has %lld bytes, but HDU %d needs %lld",
                     h->bytes->label, (long long)h->size, hdu->number, (long long)hdu->end);
}

static tnsr_status read_hdu(struct container *container, struct fits_handle *h, struct hdu *hdu,
                            int type, tnsr_error *error)
{
    struct arena *arena = container->arena;
    LONGLONG start = 0, data_start = 0, end = 0;
    char text[FLEN_VALUE];
    cfitsio.ffghadll(h->file, &start, &data_start, &end, &h->status);
    TRY(fits_handle_check(h, h->bytes->label, error));
    *hdu = (struct hdu){hdu->number,
                        .start = start,
                        .data_start = data_start,
                        .end = end,
                        .extname = arena_printf(arena, "%s", fits_handle_text(h, "EXTNAME", text)),
                        .extver = fits_handle_number(h, "EXTVER", 1),
                        .is_tiled = cfitsio.fits_is_compressed_image(h->file, &h->status),
                        .has_checksum = *fits_handle_text(h, "CHECKSUM", text)};
    TRY_ALLOC(hdu->extname, error);
    const char *sum = fits_handle_text(h, "DATASUM", text);
    hdu->has_datasum = sum[strspn(sum, " ")];
    hdu->datasum = (uint32_t)strtoull(sum, NULL, 10);
    TRY(check_end(h, hdu, error));
    TRY(container_make_entry(container, NULL, &hdu->entry, error));
    hdu->entry->format_data = hdu;
    TRY(fits_read_cards(h, hdu->is_tiled, &hdu->entry->attributes, arena, error));
    if (type == IMAGE_HDU && hdu->number > 0 && !hdu->is_tiled &&
        strcmp(fits_handle_text(h, "XTENSION", text), "IMAGE") != 0)
        return entry_refuse(hdu->entry, arena, error, "an extension of the kind '%s'", text);
    if (type == IMAGE_HDU)
        return describe_image(h, hdu, arena, error);
    if (type == BINARY_TBL && fits_handle_number(h, "ZTABLE", 0) == 0)
        return fits_describe_table(h, hdu, arena, error);
    hdu->entry->unsupported = (struct entry_unsupported){
        type == BINARY_TBL ? "a compressed table" : "an ASCII table",
        type == BINARY_TBL ? "funpack unpacks it" : "save it as a binary table", .is_native = true};
    return TNSR_OK;
}

/* cfitsio takes a header that is cut short, and any other bytes, for the end of the file. */
static tnsr_status check_rest(struct input *input, int64_t end, tnsr_error *error)
{
    char next[8];
    const int64_t count = min64(sizeof next, input->size - end);
    if (count <= 0)
        return TNSR_OK;
    TRY(input->bytes.read(&input->bytes, end, next, count, error));
    if (memcmp(next, "XTENSION", (size_t)count) == 0)
        return fail_data(error, "%s: truncated or damaged: the header at byte %lld cannot be read",
                         input->path, (long long)end);
    if (*next && *next != ' ')
        return fail_data(error, "%s: damaged: what follows byte %lld is no FITS extension",
                         input->path, (long long)end);
    return TNSR_OK;
}

/* cfitsio 4.2 goes on with counts that it never read, where a table's first cards are damaged. */
static tnsr_status check_table_cards(struct input *input, int64_t start, tnsr_error *error)
{
    static const char *const keys[] = {
        "BITPIX  =", "NAXIS   =", "NAXIS1  =", "NAXIS2  =", "PCOUNT  =", "GCOUNT  =", "TFIELDS ="};
    char cards[1 + COUNT_OF(keys)][FLEN_CARD - 1] = {{0}};
    if (start >= input->size)
        return TNSR_OK;
    TRY(input->bytes.read(&input->bytes, start, cards, min64(sizeof cards, input->size - start),
                          error));
    if (!text_starts_with(cards[0], "XTENSION") || !memmem(cards[0], 30, "TABLE", 5))
        return TNSR_OK;
    for (int i = 0; i < COUNT_OF(keys); i++) {
        char card[FLEN_CARD] = "";
        memcpy(card, cards[i + 1], sizeof cards[0]);
        const char *digits = card + 9 + strspn(card + 9, " +"),
                   *end = digits + strspn(digits, "0123456789");
        if (!text_starts_with(card, keys[i]) || end == digits ||
            !strchr("/", end[strspn(end, " ")]))
            return fail_data(error,
                             "%s: truncated or damaged: the table at byte %lld has no valid %.*s",
                             input->path, (long long)start, (int)strcspn(keys[i], " "), keys[i]);
    }
    return TNSR_OK;
}

static tnsr_status read_hdus(struct container *container, struct fits_handle *h, tnsr_error *error)
{
    struct fits_file *file = container->state;
    TRY(fits_handle_open(h, false, container->input->path, error));
    for (int type = IMAGE_HDU; cfitsio.ffmahd(h->file, file->count + 1, &type, &h->status) <= 0;) {
        struct hdu *hdu = ARENA_COPY(container->arena, (struct hdu){file->count});
        TRY(container_check_count(container, file->count + 1, error));
        TRY_ALLOC(hdu && ARENA_GROW(container->arena, file->hdus, file->count), error);
        file->hdus[file->count++] = hdu;
        h->status = 0;
        TRY(read_hdu(container, h, hdu, type, error));
        TRY(check_table_cards(container->input, hdu->end, error));
    }
    if (h->status != END_OF_FILE || h->failure.status != TNSR_OK || file->count == 0)
        TRY(fits_handle_check(h, container->input->path, error));
    return check_rest(container->input, file->hdus[file->count - 1]->end, error);
}

static tnsr_status name_hdus(struct container *container, tnsr_error *error)
{
    const struct fits_file *file = container->state;
    struct table uses = {0};
    for (int pass = 0; pass < 2; pass++) {
        for (struct hdu **hdu = file->hdus; hdu < file->hdus + file->count; hdu++) {
            const char *own = (*hdu)->extname;
            void **count = table_place(&uses, container->input->arena, own, strlen(own));
            TRY_ALLOC(count, error);
            *count = (void *)((intptr_t)*count + (pass == 0));
            const bool is_fit = (intptr_t)*count == 1 && own[strspn(own, "0123456789")] &&
                                !strpbrk(own, "/,") && strcmp(own, "COMPRESSED_IMAGE") != 0;
            if (pass == 1)
                (*hdu)->name = is_fit ? own : arena_printf(container->arena, "%d", (*hdu)->number);
            TRY_ALLOC(pass == 0 || (*hdu)->name, error);
        }
    }
    return TNSR_OK;
}

/* The cards of an empty primary HDU are those of the whole file. */
static tnsr_status list_hdus(struct container *container, tnsr_error *error)
{
    struct fits_file *file = container->state;
    const bool is_one_image = file->count == 1 && entry_is_tensor(file->hdus[0]->entry);
    container->format = is_one_image ? &format_fits_image : &format_fits;
    for (struct hdu **hdu = file->hdus; hdu < file->hdus + file->count; hdu++) {
        struct tensor_entry *entry = (*hdu)->entry;
        entry->name = is_one_image ? NULL : (*hdu)->name;
        if (hdu == file->hdus && entry->unsupported.holds_nothing) {
            attributes_remove_named(&entry->attributes, "CHECKSUM");
            TRY(container_add_group(container, (struct group){"/", entry->attributes}, error));
            continue;
        }
        TRY_ALLOC(ARENA_GROW(container->arena, container->entries, container->count), error);
        container->entries[container->count++] = entry;
    }
    file->is_verified = ARENA_NEW(container->input->arena, bool, file->count);
    TRY_ALLOC(file->is_verified, error);
    return TNSR_OK;
}

static tnsr_status fits_open(struct container *container, tnsr_error *error)
{
    struct input *input = container->input;
    container->state =
        ARENA_COPY(input->arena, (struct fits_file){.lock = PTHREAD_MUTEX_INITIALIZER});
    TRY_ALLOC(container->state, error);
    TRY(input_make_seekable(input, error));
    struct fits_handle h = {&input->bytes, input->size};
    const tnsr_status status = read_hdus(container, &h, error);
    fits_handle_close(&h);
    TRY(status);
    TRY(name_hdus(container, error));
    return list_hdus(container, error);
}

static bool is_named(const struct hdu *hdu, const char *name, size_t length)
{
    const char *own = *hdu->extname || hdu->number ? hdu->extname : "PRIMARY", *end;
    const size_t size = strlen(own);
    if (length < size || strncasecmp(own, name, size) != 0)
        return false;
    return length == size ||
           (name[size] == ',' && text_to_double(name + size + 1, &end) == hdu->extver &&
            end == name + length);
}

const struct hdu *fits_find_hdu(const struct fits_file *file, const char *name, size_t length)
{
    const struct hdu *found = NULL;
    if (length > 0 && length < 9 && strspn(name, "0123456789") >= length) {
        const long number = strtol(name, NULL, 10);
        return number < file->count ? file->hdus[number] : NULL;
    }
    for (int i = 0, count = 0; i < file->count && length > 0; i++)
        if (is_named(file->hdus[i], name, length))
            found = count++ ? NULL : file->hdus[i];
    return found;
}

static tnsr_status fits_find_field(struct container *container, const char *name,
                                   struct tensor_entry **entry, tnsr_error *error)
{
    const char *own = name_without_slash(name), *slash = strchrnul(own, '/');
    const struct hdu *hdu = fits_find_hdu(container->state, own, (size_t)(slash - own));
    if (hdu && *slash)
        return hdu->columns ? fits_find_column(container, hdu, own, entry, error) : TNSR_OK;
    if (!hdu)
        return TNSR_OK;
    *entry = ARENA_COPY(container->arena, *hdu->entry);
    TRY_ALLOC(*entry, error);
    (*entry)->name = strcasecmp(own, hdu->name) == 0 ? hdu->name : own;
    return TNSR_OK;
}

static tnsr_status fits_decompose(struct container *container, const struct tensor_entry *entry,
                                  struct decomposition *d, tnsr_error *error)
{
    const struct hdu *hdu = entry->format_data;
    TRY(decomposition_emit_range(
        d, &container->input->bytes, hdu->data_start,
        max64(min64(hdu->end, container->input->size) - hdu->data_start, 0), error));
    return decomposition_end_stored(d, error);
}

static tnsr_status fits_find_loss(struct container *container, const struct tensor_entry *read,
                                  const struct tensor_entry *written, const char **what,
                                  tnsr_error *error)
{
    (void)container;
    (void)error;
    if (fits_has_wcs(&read->attributes) && !fits_has_wcs(&written->attributes))
        *what = "its world coordinates";
    return TNSR_OK;
}

static tnsr_status fits_probe(struct input *input, enum signature_match *signature,
                              tnsr_error *error)
{
    (void)error;
    *signature = input_starts_with(input, "SIMPLE  =", 9) ? SIGNATURE_LONG : SIGNATURE_NONE;
    return TNSR_OK;
}

#define FITS_FORMAT                                                                     \
    .name = "fits", .is_image = true, .open = fits_open, .find_field = fits_find_field, \
    .open_store = fits_open_store, .find_loss = fits_find_loss, .follow_header = fits_follow

const struct format format_fits = {FITS_FORMAT,
                                   .title = "a FITS file",
                                   .extensions = ".fits .fit .fts .fz",
                                   .is_container = true,
                                   .seeks = true,
                                   .can = {.metadata = METADATA_TYPED,
                                           .copies_others = true,
                                           .holds_more = true,
                                           .keeps_order = true},
                                   .probe = fits_probe,
                                   .decompose = fits_decompose,
                                   .begin = fits_begin,
                                   .create_store = fits_create_store,
                                   .end = fits_end,
                                   .stored_dtype = fits_stored_dtype,
                                   .reserves_attribute = fits_reserves};
const struct format format_fits_image = {FITS_FORMAT, .title = "a FITS image",
                                         .can.has_attributes = true};
