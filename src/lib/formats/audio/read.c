/* Reading sound. Integers are stored values, whose decoding brings them between -1 and 1. */
#include <math.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "formats/audio/audio.h"
#include "store/handles.h"
#include "store/spans.h"

enum { CHUNK_BYTES = 256 * 1024 };

/* The format_data of an entry. */
struct audio_entry {
    int rank;
    bool has_more; /* than samples and tags */
};

struct audio_store {
    struct store store;
    struct input *input;
    int64_t chunk[2];
    struct handles *sounds;
};

/* 24 bits are the top of an i32, as in SciPy. What is companded or predicted comes out as i16. */
static tnsr_dtype dtype_of(int subtype)
{
    switch (subtype) {
    case SF_FORMAT_PCM_S8: return TNSR_I8;
    case SF_FORMAT_PCM_U8: return TNSR_U8;
    case SF_FORMAT_PCM_24:
    case SF_FORMAT_PCM_32: return TNSR_I32;
    case SF_FORMAT_MPEG_LAYER_III:
    case SF_FORMAT_FLOAT: return TNSR_F32;
    case SF_FORMAT_DOUBLE: return TNSR_F64;
    default: return TNSR_I16;
    }
}

static bool describe(const struct sound *sound, struct tensor_entry *entry, struct arena *arena)
{
    struct attributes *attributes = &entry->attributes;
    bool has_room =
        attributes_set_number(attributes, arena, "sample_rate", TNSR_I32, sound->info.samplerate);
    if ((sound->info.format & SF_FORMAT_SUBMASK) == SF_FORMAT_PCM_24)
        has_room &= attributes_set_number(attributes, arena, "bits_per_sample", TNSR_I32, 24);
    if (dtype_is_integer(entry->dtype))
        has_room &= attributes_set_number(attributes, arena, "scale_factor", TNSR_F32,
                                          ldexp(1, 1 - dtype_bits(entry->dtype)));
    if (entry->dtype == TNSR_U8)
        has_room &= attributes_set_number(attributes, arena, "add_offset", TNSR_F32, -1);
    for (int i = SF_STR_FIRST; i <= SF_STR_LAST; i++) {
        const char *text = sound_tag_names[i] ? sndfile.sf_get_string(sound->file, i) : NULL;
        if (text && *text)
            has_room &= attributes_set_text(attributes, arena, sound_tag_names[i],
                                            arena_printf(arena, "%s", text));
    }
    return has_room;
}

static tnsr_status list_sound(struct container *container, struct sound *sound, bool has_more,
                              tnsr_error *error)
{
    struct tensor_entry *entry;
    TRY(sound_open(sound, SFM_READ, error));
    const SF_INFO *info = &sound->info;
    if (info->frames == SF_COUNT_MAX)
        return with_hint(fail_data(error,
                                   "%s: it does not state its length, as it was written to "
                                   "a pipe",
                                   container->input->path),
                         error, "flac -d turns it into a WAV file");
    const struct shape shape = {1 + (info->channels > 1), {info->frames, info->channels}};
    TRY(container_add_tensor(container, NULL, dtype_of(info->format & SF_FORMAT_SUBMASK), &shape,
                             &entry, error));
    entry->format_data = ARENA_COPY(container->arena, (struct audio_entry){shape.rank, has_more});
    TRY_ALLOC(entry->format_data && describe(sound, entry, container->arena), error);
    return TNSR_OK;
}

static tnsr_status audio_open(struct container *container, tnsr_error *error)
{
    struct input *input = container->input;
    bool has_more = false;
    TRY(input_make_seekable(input, error));
    TRY((container->format == &format_wav ? riff_check : flac_check)(input, &has_more, error));
    struct sound sound = {&input->bytes, input->size};
    const tnsr_status status = list_sound(container, &sound, has_more, error);
    sound_close(&sound);
    return status;
}

struct reading {
    struct sound *sound;
    tnsr_dtype dtype;
};

/* libsndfile has no reads of bytes. They are the top halves of its shorts. */
static sf_count_t read_bytes(const struct reading *r, uint8_t *to, int64_t frames)
{
    const int64_t count = frames * r->sound->info.channels;
    short *wide = malloc((size_t)count * sizeof *wide);
    const sf_count_t got = wide ? sndfile.sf_readf_short(r->sound->file, wide, frames) : 0;
    for (int64_t i = 0; got == frames && i < count; i++)
        to[i] = (uint8_t)((uint16_t)wide[i] >> 8 ^ (r->dtype == TNSR_U8 ? 0x80 : 0));
    free(wide);
    return got;
}

static tnsr_status read_frames(void *context, const struct box *span, void *to, tnsr_error *error)
{
    const struct reading *r = context;
    SNDFILE *file = r->sound->file;
    const int64_t first = span->start[0], count = span->count[0];
    sf_count_t got;
    if (r->sound->next_frame != first)
        TRY(sound_check(r->sound, sndfile.sf_seek(file, first, SEEK_SET) == first, error));
    switch (r->dtype) {
    case TNSR_I16: got = sndfile.sf_readf_short(file, to, count); break;
    case TNSR_I32: got = sndfile.sf_readf_int(file, to, count); break;
    case TNSR_F32: got = sndfile.sf_readf_float(file, to, count); break;
    case TNSR_F64: got = sndfile.sf_readf_double(file, to, count); break;
    default: got = read_bytes(r, to, count);
    }
    r->sound->next_frame = first + got;
    return sound_check(r->sound, got == count, error);
}

static tnsr_status audio_read(struct store *store, const struct box *box, void *to,
                              tnsr_error *error)
{
    struct audio_store *s = (struct audio_store *)store;
    tnsr_status status = TNSR_OK;
    struct sound *sound = handles_take(s->sounds);
    TRY_ALLOC(sound, error);
    if (!sound->file) {
        *sound = (struct sound){&s->input->bytes, s->input->size};
        status = sound_open(sound, SFM_READ, error);
    }
    if (status == TNSR_OK && sound->info.channels != s->chunk[1])
        status = fail_data(error, "%s: it changed while it was being read", store->label);
    if (status == TNSR_OK)
        status = spans_read(store, box, to, true, read_frames,
                            &(struct reading){sound, store->dtype}, error);
    return handles_give_back(s->sounds, sound, status);
}

static tnsr_status audio_open_store(struct container *container, const struct tensor_entry *entry,
                                    struct arena *arena, struct store **store, tnsr_error *error)
{
    const int64_t channels = entry->shape.rank > 1 ? entry->shape.dims[1] : 1,
                  frames = CHUNK_BYTES / channels / dtype_size(entry->dtype);
    struct audio_store *s = ARENA_NEW(arena, struct audio_store, 1);
    TRY_ALLOC(s, error);
    *s = (struct audio_store){{.read = audio_read,
                               .dtype = entry->dtype,
                               .shape = *SHAPE_OF(&entry->shape),
                               .access = STORE_CHUNKED,
                               .cost = COST_OF_FILE,
                               .chunk = s->chunk,
                               .label = container->input->path},
                              container->input,
                              {max64(min64(frames, entry->shape.dims[0]), 1), channels}};
    *store = &s->store;
    return handles_create(&s->sounds, arena, sizeof(struct sound), sound_close, error);
}

/* Taking every other frame halves the rate. */
static tnsr_status audio_follow(const struct lineage *lineage, struct attributes *attributes,
                                struct arena *arena, tnsr_error *error)
{
    const struct audio_entry *own = lineage->source->format_data;
    const int axis = lineage_find_axis(lineage, lineage->source->shape.rank - own->rank);
    const double rate = attributes_number(attributes, "sample_rate", 0) /
                        (axis < 0 ? 1 : fabs(lineage->axes[axis].step));
    if (!lineage->keeps_values)
        attributes_remove_named(attributes, "bits_per_sample");
    TRY_ALLOC(rate == 0 || attributes_set_number(attributes, arena, "sample_rate",
                                                 rate == floor(rate) ? TNSR_I32 : TNSR_F64, rate),
              error);
    return TNSR_OK;
}

static tnsr_status audio_find_loss(struct container *container, const struct tensor_entry *read,
                                   const struct tensor_entry *written, const char **what,
                                   tnsr_error *error)
{
    (void)container;
    (void)written;
    (void)error;
    if (((const struct audio_entry *)read->format_data)->has_more)
        *what = "what it holds beside its samples and tags";
    return TNSR_OK;
}

static tnsr_status wav_probe(struct input *input, enum signature_match *signature,
                             tnsr_error *error)
{
    (void)error;
    const bool matches =
        (input_starts_with(input, "RIFF", 4) || input_starts_with(input, "RIFX", 4) ||
         input_starts_with(input, "RF64", 4)) &&
        memcmp(input->head + 8, "WAVE", 4) == 0;
    *signature = matches ? SIGNATURE_LONG : SIGNATURE_NONE;
    return TNSR_OK;
}

/* Its first block describes the stream, in 34 bytes. */
static tnsr_status flac_probe(struct input *input, enum signature_match *signature,
                              tnsr_error *error)
{
    (void)error;
    const bool matches = input_starts_with(input, "fLaC", 4) && (input->head[4] & 0x7f) == 0 &&
                         memcmp(input->head + 5, "\0\0\x22", 3) == 0;
    *signature = matches ? SIGNATURE_LONG : SIGNATURE_NONE;
    return TNSR_OK;
}

#define AUDIO_FORMAT                                                                               \
    .seeks = true, .can.has_attributes = true, .open = audio_open, .open_store = audio_open_store, \
    .create_store = audio_create_store, .finish_store = audio_finish_store,                        \
    .stored_dtype = audio_stored_dtype, .find_loss = audio_find_loss,                              \
    .follow_header = audio_follow

const struct format format_wav = {
    .name = "wav", .title = "a WAV file", .extensions = ".wav", .probe = wav_probe, AUDIO_FORMAT};
const struct format format_flac = {.name = "flac",
                                   .title = "a FLAC file",
                                   .extensions = ".flac",
                                   .probe = flac_probe,
                                   AUDIO_FORMAT};
