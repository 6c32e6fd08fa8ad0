/* The stores of FITS images and columns, and the checksums that are tried before one is read. */
#include <math.h>

#include "base/sizes.h"
#include "formats/fits/fits.h"
#include "store/converted.h"
#include "store/handles.h"
#include "store/spans.h"

/* A tile is mostly one row, so several make a chunk. */
enum { CHUNK_BYTES = 256 * 1024 };

struct tiled_store {
    struct store store;
    struct input *input;
    const struct hdu *hdu;
    int64_t chunk[FITS_MOST_TILED_AXES];
    struct handles *handles;
};

void fits_flip_signs(tnsr_dtype dtype, void *elements, int64_t count)
{
    const int64_t size = dtype_size(dtype), bytes = count * size;
    uint64_t mask = 0;
    for (int64_t i = size; i <= 8; i += size)
        mask |= UINT64_C(1) << (8 * i - 1);
    for (int64_t done = 0; done < bytes / 8 * 8; done += 8) {
        uint64_t word;
        memcpy(&word, (char *)elements + done, 8);
        word ^= mask;
        memcpy((char *)elements + done, &word, 8);
    }
    for (int64_t i = bytes / 8 * 8 + size - 1; i < bytes; i += size)
        ((uint8_t *)elements)[i] ^= 0x80;
}

static void read_truths(tnsr_dtype dtype, void *elements, int64_t count)
{
    (void)dtype;
    for (uint8_t *at = elements; at < (uint8_t *)elements + count; at++)
        *at = *at == 'T';
}

ALSO_FOR_AVX2 static uint64_t add_words(const uint32_t *words, int64_t count)
{
    uint64_t sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += __builtin_bswap32(words[i]);
    return sum;
}

tnsr_status fits_add_to_sum(struct bytes *bytes, int64_t size, int64_t start, int64_t end,
                            uint32_t *sum, tnsr_error *error)
{
    uint32_t words[16 * 1024];
    for (int64_t count; start < min64(end, size); start += count) {
        count = min64(sizeof words, min64(end, size) - start);
        words[(count - 1) / 4] = 0;
        TRY(bytes->read(bytes, start, words, count, error));
        uint64_t total = *sum + add_words(words, ceil_div(count, 4));
        while (total >> 32)
            total = (total >> 32) + (total & UINT32_MAX);
        *sum = (uint32_t)total;
    }
    return TNSR_OK;
}

static tnsr_status check_sums(struct input *input, const struct hdu *hdu, tnsr_error *error)
{
    uint32_t sum = 0;
    TRY(fits_add_to_sum(&input->bytes, input->size, hdu->data_start, hdu->end, &sum, error));
    const char *wrong = hdu->has_datasum && sum != hdu->datasum ? "DATASUM" : NULL;
    TRY(fits_add_to_sum(&input->bytes, input->size, hdu->start, hdu->data_start, &sum, error));
    if (!wrong && hdu->has_checksum && sum != UINT32_MAX)
        wrong = "CHECKSUM";
    if (!wrong)
        return TNSR_OK;
    return with_hint(fail_data(error, "%s: damaged: the %s of HDU %d does not match", input->path,
                               wrong, hdu->number),
                     error, "if it was only edited, astropy's fitscheck -f -w makes the sums anew");
}

static tnsr_status verify(struct container *container, const struct hdu *hdu, tnsr_error *error)
{
    struct fits_file *file = container->state;
    if (!hdu->has_checksum && !hdu->has_datasum)
        return TNSR_OK;
    pthread_mutex_lock(&file->lock);
    bool *is_verified = hdu->number < file->count ? &file->is_verified[hdu->number] : &(bool){0};
    const tnsr_status status = *is_verified ? TNSR_OK : check_sums(container->input, hdu, error);
    *is_verified = status == TNSR_OK;
    pthread_mutex_unlock(&file->lock);
    return status;
}

struct reading {
    struct fits_handle *h;
    tnsr_dtype stored;
};

static tnsr_status read_tiles(void *context, const struct box *span, void *to, tnsr_error *error)
{
    static const int types[DTYPE_COUNT] = {
        [TNSR_U8] = TBYTE,      [TNSR_I16] = TSHORT, [TNSR_I32] = TINT,
        [TNSR_I64] = TLONGLONG, [TNSR_F32] = TFLOAT, [TNSR_F64] = TDOUBLE};
    const struct reading *r = context;
    long first[FITS_MOST_TILED_AXES], last[FITS_MOST_TILED_AXES], steps[FITS_MOST_TILED_AXES];
    /* Floats that were quantised mark what is missing by an integer. */
    void *missing = r->stored == TNSR_F32 ? (void *)&(float){NAN} : (void *)&(double){NAN};
    for (int i = 0; i < span->rank; i++) {
        first[span->rank - 1 - i] = span->start[i] + 1;
        last[span->rank - 1 - i] = span->start[i] + span->count[i];
        steps[i] = 1;
    }
    cfitsio.ffgsv(r->h->file, types[r->stored], first, last, steps,
                  dtype_is_float(r->stored) ? missing : NULL, to, &(int){0}, &r->h->status);
    return fits_handle_check(r->h, r->h->bytes->label, error);
}

static tnsr_status open_handle(const struct tiled_store *s, struct fits_handle *h,
                               tnsr_error *error)
{
    *h = (struct fits_handle){&s->input->bytes, s->input->size};
    TRY(fits_handle_open(h, false, s->store.label, error));
    cfitsio.ffmahd(h->file, s->hdu->number + 1, NULL, &h->status);
    cfitsio.ffpscl(h->file, 1, 0, &h->status);
    return fits_handle_check(h, s->store.label, error);
}

static tnsr_status tiled_read(struct store *store, const struct box *box, void *to,
                              tnsr_error *error)
{
    struct tiled_store *s = (struct tiled_store *)store;
    struct fits_handle *h = handles_take(s->handles);
    TRY_ALLOC(h, error);
    tnsr_status status = h->file ? TNSR_OK : open_handle(s, h, error);
    if (status == TNSR_OK)
        status = spans_read(store, box, to, false, read_tiles, &(struct reading){h, s->hdu->stored},
                            error);
    return handles_give_back(s->handles, h, status);
}

static tnsr_status open_tiled(struct input *input, const struct tensor_entry *entry,
                              struct arena *arena, struct store **store, tnsr_error *error)
{
    const int rank = entry->shape.rank;
    struct tiled_store *s = ARENA_NEW(arena, struct tiled_store, 1);
    TRY_ALLOC(s, error);
    *s = (struct tiled_store){{.read = tiled_read,
                               .dtype = entry->dtype,
                               .shape = *SHAPE_OF(&entry->shape),
                               .access = STORE_CHUNKED,
                               .cost = COST_OF_FILE,
                               .chunk = s->chunk,
                               .label = input->path},
                              input,
                              entry->format_data};
    COPY_ITEMS(s->chunk, entry->storage.chunk, rank);
    for (int i = rank - 1; i >= 0; i--) {
        const int64_t times = CHUNK_BYTES / dtype_size(entry->dtype) / dims_count(rank, s->chunk);
        s->chunk[i] = max64(min64(s->chunk[i] * max64(times, 1), entry->shape.dims[i]), 1);
    }
    *store = &s->store;
    return handles_create(&s->handles, arena, sizeof(struct fits_handle), fits_handle_close, error);
}

tnsr_status fits_open_store(struct container *container, const struct tensor_entry *entry,
                            struct arena *arena, struct store **store, tnsr_error *error)
{
    const struct hdu *hdu = entry->format_data;
    TRY(verify(container, hdu, error));
    TRY(hdu->is_tiled ? open_tiled(container->input, entry, arena, store, error)
                      : entry_open_flat(entry, &container->input->bytes, entry->location, arena,
                                        store, error));
    if (entry->dtype == TNSR_BOOL)
        return recoded_store_open(store, arena, *store, read_truths, error);
    return entry->dtype == hdu->stored
               ? TNSR_OK
               : recoded_store_open(store, arena, *store, fits_flip_signs, error);
}
