/* Writing sound. Integers are written as they are; FLAC has no floats, and takes them in 24 bits.
 */
#include <math.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"
#include "formats/audio/audio.h"
#include "formats/fixed_header.h"
#include "tensor/scalar.h"

enum { MOST_CHANNELS = 1024, MOST_IN_FLAC = 8, FULL_SCALE = 1 << 23, CHUNK_BYTES = 256 * 1024 };

struct audio_writer {
    struct store store;
    struct sound sound;
    int64_t chunk[2];
};

tnsr_dtype audio_stored_dtype(tnsr_dtype dtype)
{
    return dtype_widened(dtype, false);
}

static tnsr_status to_24_bits(const struct store *store, const void *from, int32_t *to,
                              int64_t count, tnsr_error *error)
{
    for (int64_t i = 0; i < count; i++) {
        const double value =
            store->dtype == TNSR_F32 ? (double)((const float *)from)[i] : ((const double *)from)[i];
        if (!(fabs(value) <= 1))
            return with_hint(
                fail_data(error, "%s: FLAC holds values from -1 to 1, not %g", store->label, value),
                error, "scale or clip them, or write a .wav file");
        to[i] = (int32_t)min64(lrint(value * FULL_SCALE), FULL_SCALE - 1) * 256;
    }
    return TNSR_OK;
}

/* Gives the samples as the tops of i32s, for the dtypes that libsndfile does not take. */
static tnsr_status widen(const struct store *store, const void *from, int32_t *to, int64_t count,
                         tnsr_error *error)
{
    if (dtype_is_float(store->dtype))
        return to_24_bits(store, from, to, count, error);
    for (int64_t i = 0; i < count; i++)
        to[i] =
            (int8_t)(((const uint8_t *)from)[i] ^ (store->dtype == TNSR_U8 ? 0x80 : 0)) * (1 << 24);
    return TNSR_OK;
}

static tnsr_status put_frames(struct audio_writer *w, tnsr_dtype dtype, const void *from,
                              int64_t frames, tnsr_error *error)
{
    SNDFILE *file = w->sound.file;
    sf_count_t put;
    for (int64_t i = 0;
         dtype == TNSR_I32 && (w->sound.info.format & SF_FORMAT_SUBMASK) == SF_FORMAT_PCM_24 &&
         i < frames * w->chunk[1];
         i++)
        if (((const int32_t *)from)[i] & 0xff)
            return with_hint(fail_data(error,
                                       "%s: a sample has more than the top 24 bits of its i32",
                                       w->store.label),
                             error, "write a .wav file, without bits_per_sample");
    switch (dtype) {
    case TNSR_I16: put = sndfile.sf_writef_short(file, from, frames); break;
    case TNSR_I32: put = sndfile.sf_writef_int(file, from, frames); break;
    case TNSR_F32: put = sndfile.sf_writef_float(file, from, frames); break;
    default: put = sndfile.sf_writef_double(file, from, frames);
    }
    return sound_check(&w->sound, put == frames, error);
}

static tnsr_status audio_write(struct store *store, const struct box *box, const void *from,
                               const struct ticket *ticket, tnsr_error *error)
{
    struct audio_writer *w = (struct audio_writer *)store;
    const bool is_flac = (w->sound.info.format & SF_FORMAT_TYPEMASK) == SF_FORMAT_FLAC,
               widens = dtype_size(store->dtype) == 1 || (is_flac && dtype_is_float(store->dtype));
    int32_t *wide = widens ? calloc((size_t)box_count(box), sizeof *wide) : NULL;
    TRY_ALLOC(wide || !widens, error);
    tnsr_status status = widens ? widen(store, from, wide, box_count(box), error) : TNSR_OK;
    if (status == TNSR_OK)
        status = ticket_wait(ticket, error);
    if (status == TNSR_OK)
        status = put_frames(w, widens ? TNSR_I32 : store->dtype, widens ? wide : from,
                            box->count[0], error);
    free(wide);
    return status;
}

/* 0 where the dtype is not held. */
static int choose_format(const struct tensor_entry *entry, bool is_flac)
{
    const bool is_long = ELEMENT_COUNT(&entry->shape) * dtype_size(entry->dtype) > UINT32_MAX - MIB,
               has_24 =
                   is_flac || attributes_number(&entry->attributes, "bits_per_sample", 0) == 24;
    const int wav = is_long ? SF_FORMAT_RF64 : SF_FORMAT_WAV, type = is_flac ? SF_FORMAT_FLAC : wav;
    switch (entry->dtype) {
    case TNSR_I8:
    case TNSR_U8: return type | (is_flac ? SF_FORMAT_PCM_S8 : SF_FORMAT_PCM_U8);
    case TNSR_I16: return type | SF_FORMAT_PCM_16;
    case TNSR_I32: return type | (has_24 ? SF_FORMAT_PCM_24 : SF_FORMAT_PCM_32);
    case TNSR_F32: return type | (is_flac ? SF_FORMAT_PCM_24 : SF_FORMAT_FLOAT);
    case TNSR_F64: return type | (is_flac ? SF_FORMAT_PCM_24 : SF_FORMAT_DOUBLE);
    default: return 0;
    }
}

static tnsr_status describe(const struct writer *writer, const struct tensor_entry *entry,
                            SF_INFO *info, tnsr_error *error)
{
    const char *path = writer->file->path;
    const bool is_flac = writer->format == &format_flac;
    const int64_t channels = entry->shape.rank == 2 ? entry->shape.dims[1] : entry->shape.rank == 1;
    const double rate = attributes_number(&entry->attributes, "sample_rate", 0);
    const int most = is_flac ? MOST_IN_FLAC : MOST_CHANNELS;
    if (channels < 1 || channels > most || (is_flac && entry->shape.dims[0] == 0))
        return fail_usage(error,
                          "%s: %s holds [frames] or [frames,channels], of up to %d channels, "
                          "not the shape %s",
                          path, writer->format->title, most, SHAPE_TEXT(&entry->shape));
    if (!choose_format(entry, is_flac))
        return with_hint(fail_usage(error, "%s: %s cannot hold %s", path, writer->format->title,
                                    dtype_name(entry->dtype)),
                         error, "give --dtype i16 for samples, or f32 for values from -1 to 1");
    if (!(rate >= 1 && rate <= INT32_MAX) || rate != floor(rate))
        return with_hint(fail_usage(error, "%s: %s needs one sample rate, which is a whole number",
                                    path, writer->format->title),
                         error, "give it as --attr sample_rate=16000");
    *info = (SF_INFO){.samplerate = (int)rate,
                      .channels = (int)channels,
                      .format = choose_format(entry, is_flac)};
    return TNSR_OK;
}

/* The decoding of integers is fixed, so an attribute can only say what it is already. */
static bool take_attribute(SNDFILE *file, const struct tensor_entry *entry,
                           const struct attribute *own)
{
    const double value = attributes_number(&entry->attributes, own->name, NAN);
    const char *text = attributes_text(&entry->attributes, own->name);
    for (int i = SF_STR_FIRST; text && i <= SF_STR_LAST; i++)
        if (sound_tag_names[i] && strcmp(sound_tag_names[i], own->name) == 0)
            return sndfile.sf_set_string(file, i, text) == 0;
    if (strcmp(own->name, "scale_factor") == 0)
        return dtype_is_integer(entry->dtype) && value == ldexp(1, 1 - dtype_bits(entry->dtype));
    if (strcmp(own->name, "add_offset") == 0)
        return entry->dtype == TNSR_U8 && value == -1;
    return strcmp(own->name, "bits_per_sample") == 0 ? value == 24
                                                     : strcmp(own->name, "sample_rate") == 0;
}

tnsr_status audio_create_store(struct writer *writer, int index, struct arena *arena,
                               struct store **store, tnsr_error *error)
{
    (void)arena;
    const struct tensor_entry *entry = writer->entries[index];
    struct audio_writer *w = writer->state = ARENA_NEW(writer->arena, struct audio_writer, 1);
    TRY_ALLOC(w, error);
    w->sound.bytes = writer->bytes;
    TRY(describe(writer, entry, &w->sound.info, error));
    TRY(arena_defer(writer->arena, sound_close, &w->sound, error));
    TRY(sound_open(&w->sound, SFM_WRITE, error));
    /* That chunk would hold the time of day. */
    sndfile.sf_command(w->sound.file, SFC_SET_ADD_PEAK_CHUNK, NULL, SF_FALSE);
    for (int i = 0; i < entry->attributes.count; i++)
        if (!take_attribute(w->sound.file, entry, &entry->attributes.items[i]))
            return fixed_refuse_attribute(writer, entry->attributes.items[i].name, error);
    w->chunk[1] = w->sound.info.channels;
    w->chunk[0] =
        max64(min64(CHUNK_BYTES / w->chunk[1] / dtype_size(entry->dtype), entry->shape.dims[0]), 1);
    w->store = (struct store){.write = audio_write,
                              .dtype = entry->dtype,
                              .shape = *SHAPE_OF(&entry->shape),
                              .access = STORE_CHUNKED,
                              .cost = COST_OF_FILE,
                              .chunk = w->chunk,
                              .label = writer->file->path};
    *store = &w->store;
    return TNSR_OK;
}

tnsr_status audio_finish_store(struct writer *writer, int index, tnsr_error *error)
{
    (void)index;
    struct sound *sound = &((struct audio_writer *)writer->state)->sound;
    sound_close(sound);
    return sound->failure.status == TNSR_OK ? TNSR_OK
                                            : fail_data(error, "%s", sound->failure.message);
}
