/* Writing FITS: new images, and HDUs that are copied whole from an old file. All get their places
 * first. A file that ends in .fz is then compressed tile by tile, without loss. */
#include <strings.h>

#include "base/outfile.h"
#include "base/sizes.h"
#include "base/text.h"
#include "formats/fits/fits.h"
#include "store/converted.h"
#include "tensor/packing.h"

struct placed {
    struct fits_header header; /* its cards are NULL for one that is copied */
    int64_t start, data_start, end;
};

struct fits_writer {
    struct bytes *bytes;   /* the output's, or a spool's that is to be compressed */
    struct placed *placed; /* for each entry, and then for an empty primary HDU */
    int64_t size;
};

tnsr_dtype fits_stored_dtype(tnsr_dtype dtype)
{
    return dtype == TNSR_BOOL ? TNSR_U8 : dtype_widened(dtype, false);
}

static tnsr_status pad(struct fits_writer *w, int64_t end, tnsr_error *error)
{
    static const char zeros[FITS_BLOCK];
    w->size = round_up(end, FITS_BLOCK);
    return w->bytes->write(w->bytes, end, zeros, w->size - end, error);
}

static tnsr_status copy_hdu(struct writer *writer, struct input *from, const struct hdu *hdu,
                            tnsr_error *error)
{
    struct fits_writer *w = writer->state;
    const int64_t count = writer->file->is_dry_run ? 0 : min64(hdu->end, from->size) - hdu->start;
    TRY(bytes_copy(w->bytes, w->size, &from->bytes, hdu->start, count, error));
    return pad(w, w->size + count, error);
}

/* The index is the writer's count for an empty primary HDU. */
static tnsr_status place(struct writer *writer, int index, tnsr_error *error)
{
    struct fits_writer *w = writer->state;
    const struct tensor_entry *entry = index < writer->count ? writer->entries[index] : NULL;
    struct placed *own = &w->placed[index];
    const char *path = writer->file->path;
    if (entry && entry->request->is_copied && w->size == 0)
        TRY(place(writer, writer->count, error));
    if (entry && entry->request->is_copied)
        return copy_hdu(writer, writer->origin->input, entry->request->origin->format_data, error);
    if (entry && (entry->shape.rank == 0 || dtype_is_complex(entry->dtype)))
        return with_hint(fail_usage(error, "%s: a FITS image cannot hold %s", path,
                                    entry->shape.rank ? "complex numbers" : "a scalar"),
                         error, "write %s",
                         entry->shape.rank ? "stack([x.real, x.imag])" : "x[None]");
    if (entry && entry->alias_count)
        return fail_usage(error, "%s: an HDU has one name, but '%s' has more", path, entry->name);
    TRY(fits_make_header(writer, entry, w->size == 0, &own->header, error));
    own->start = w->size;
    own->data_start = own->start + own->header.cards->size;
    own->end =
        own->data_start + (entry ? ELEMENT_COUNT(&entry->shape) * dtype_size(entry->dtype) : 0);
    return pad(w, own->end, error);
}

/* An entry takes the place of the HDU that it names. */
static tnsr_status place_old(struct writer *writer, bool *is_placed, tnsr_error *error)
{
    const struct fits_file *old = writer->old->state;
    const struct group *root = groups_find_root(writer->groups, writer->group_count);
    int *successors = ARENA_NEW(writer->arena, int, old->count);
    TRY_ALLOC(successors, error);
    for (int i = 0; i < writer->withdrawn.count; i++)
        if ((root && attributes_find(&root->attributes, writer->withdrawn.items[i])) ||
            (old->hdus[0]->entry->unsupported.holds_nothing &&
             attributes_find(&old->hdus[0]->entry->attributes, writer->withdrawn.items[i])))
            return with_hint(fail_usage(error, "%s: adding an HDU cannot change the primary header",
                                        writer->file->path),
                             error, "change it with a tnsr convert of the whole file");
    for (int i = 0; i < writer->count; i++) {
        const char *name = writer->entries[i]->name;
        const struct hdu *hdu = fits_find_hdu(old, name, strlen(name));
        is_placed[i] = hdu && !successors[hdu->number];
        if (is_placed[i])
            successors[hdu->number] = i + 1;
    }
    for (int i = 0; i < old->count; i++)
        TRY(successors[i] ? place(writer, successors[i] - 1, error)
                          : copy_hdu(writer, writer->old->input, old->hdus[i], error));
    return TNSR_OK;
}

static bool is_tiled(const struct writer *writer)
{
    const char *path = writer->file->path;
    return strlen(path) > 3 && strcasecmp(path + strlen(path) - 3, ".fz") == 0;
}

tnsr_status fits_begin(struct writer *writer, tnsr_error *error)
{
    const struct group *root = groups_find_root(writer->groups, writer->group_count);
    struct fits_writer *w = writer->state = ARENA_NEW(writer->arena, struct fits_writer, 1);
    bool *is_placed = ARENA_NEW(writer->arena, bool, writer->count);
    TRY_ALLOC(w && is_placed, error);
    *w = (struct fits_writer){writer->bytes,
                              ARENA_NEW(writer->arena, struct placed, writer->count + 1)};
    TRY_ALLOC(w->placed, error);
    if (is_tiled(writer)) {
        struct spool *spool;
        TRY(spool_create(&spool, writer->arena, 0, error));
        TRY(spool_reserve(spool, 0, error));
        w->bytes = &spool->bytes;
    }
    if (writer->old)
        TRY(place_old(writer, is_placed, error));
    else if (root && !writer->is_anonymous && strcmp(writer->entries[0]->name, "0") != 0)
        TRY(place(writer, writer->count, error));
    for (int i = 0; i < writer->count; i++)
        if (!is_placed[i])
            TRY(place(writer, i, error));
    return is_tiled(writer) ? TNSR_OK : outfile_reserve(writer->file, w->size, error);
}

static void to_stored(tnsr_dtype dtype, void *elements, int64_t count)
{
    if (fits_zero_of(dtype) != 0)
        fits_flip_signs(dtype, elements, count);
    packing_swap_bytes(dtype, elements, count);
}

tnsr_status fits_create_store(struct writer *writer, int index, struct arena *arena,
                              struct store **store, tnsr_error *error)
{
    const struct fits_writer *w = writer->state;
    if (writer->entries[index]->request->is_copied)
        return TNSR_OK;
    TRY(entry_open_flat(writer->entries[index], w->bytes, w->placed[index].data_start, arena, store,
                        error));
    return recoded_store_open(store, arena, *store, to_stored, error);
}

/* Floats are only shuffled and deflated, as quantising them would lose digits. cfitsio compresses
 * no 64-bit integers. */
static void compress_hdu(struct fits_handle *from, struct fits_handle *to, int type)
{
    LONGLONG extents[TNSR_MAX_RANK];
    char text[FLEN_VALUE];
    int bits = 0, rank = 0;
    if (type == IMAGE_HDU && !cfitsio.fits_is_compressed_image(from->file, &from->status))
        cfitsio.ffgiprll(from->file, TNSR_MAX_RANK, &bits, &rank, extents, &from->status);
    bool compresses = rank > 0 && rank <= FITS_MOST_TILED_AXES && bits != LONGLONG_IMG;
    for (int i = 0; compresses && i < rank; i++)
        compresses = extents[i] > 0;
    if (!compresses) {
        cfitsio.ffcopy(from->file, to->file, 0, &to->status);
        return;
    }
    const bool has_sums = *fits_handle_text(from, "CHECKSUM", text);
    cfitsio.fits_set_compression_type(to->file, bits < 0 ? GZIP_2 : RICE_1, &to->status);
    cfitsio.fits_set_quantize_level(to->file, 0, &to->status);
    cfitsio.fits_img_compress(from->file, to->file, &to->status);
    if (has_sums)
        cfitsio.ffpcks(to->file, &to->status);
}

static tnsr_status compress(struct writer *writer, struct fits_handle *from, struct fits_handle *to,
                            tnsr_error *error)
{
    const char *path = writer->file->path;
    TRY(fits_handle_open(from, false, path, error));
    TRY(fits_handle_open(to, true, path, error));
    for (int number = 1, type = 0; cfitsio.ffmahd(from->file, number, &type, &from->status) <= 0;
         number++)
        compress_hdu(from, to, type);
    fits_handle_close(to);
    from->status = from->status == END_OF_FILE ? 0 : from->status;
    TRY(fits_handle_check(from, path, error));
    return fits_handle_check(to, path, error);
}

tnsr_status fits_end(struct writer *writer, tnsr_error *error)
{
    const struct fits_writer *w = writer->state;
    for (const struct placed *own = w->placed; own <= w->placed + writer->count; own++) {
        const struct spool *cards = own->header.cards;
        uint32_t sum = 0;
        if (own->header.sums) {
            TRY(fits_add_to_sum(w->bytes, own->end, own->data_start, own->end, &sum, error));
            TRY(fits_set_sums(&own->header, sum, error));
        }
        if (cards)
            TRY(w->bytes->write(w->bytes, own->start, cards->bytes.memory, cards->size, error));
    }
    if (!is_tiled(writer))
        return TNSR_OK;
    struct fits_handle from = {w->bytes, w->size}, to = {writer->bytes};
    const tnsr_status status = compress(writer, &from, &to, error);
    fits_handle_close(&from);
    fits_handle_close(&to);
    return status;
}
