/* WAV and FLAC, by libsndfile. */
#ifndef TNSR_FORMATS_AUDIO_AUDIO_H
#define TNSR_FORMATS_AUDIO_AUDIO_H

#include <sndfile.h>

#include "base/dynlib.h"
#include "container/format.h"

/* clang-format off */
#define SNDFILE_FUNCTIONS(X) \
    X(sf_open_virtual) X(sf_close) X(sf_error) X(sf_strerror) X(sf_seek) X(sf_command) \
    X(sf_get_string) X(sf_set_string) X(sf_readf_short) X(sf_readf_int) X(sf_readf_float) \
    X(sf_readf_double) X(sf_writef_short) X(sf_writef_int) X(sf_writef_float) \
    X(sf_writef_double)
/* clang-format on */

extern struct sndfile_functions {
    SNDFILE_FUNCTIONS(DYNLIB_POINTER)
} sndfile;

extern const struct format format_wav, format_flac;

/* library.c. Set the first two fields, and `info` where it is written. It must not move. */
struct sound {
    struct bytes *bytes;
    int64_t size, position;
    SF_INFO info;
    SNDFILE *file;
    int64_t next_frame;
    tnsr_error failure; /* of the bytes */
};

tnsr_status sound_open(struct sound *sound, int mode, tnsr_error *error);
void sound_close(void *sound);
/* Fails with the cause, if there has been a failure or `went_well` is false. */
tnsr_status sound_check(const struct sound *sound, bool went_well, tnsr_error *error);
/* The attribute that each of libsndfile's strings is; NULL for a number that stands for none. */
extern const char *const sound_tag_names[SF_STR_LAST + 1];

/* chunks.c: each fails if the file is cut short. `*has_more` says whether it has chunks that are
 * not read, such as cue points or a picture. */
tnsr_status flac_check(struct input *input, bool *has_more, tnsr_error *error);
tnsr_status riff_check(struct input *input, bool *has_more, tnsr_error *error);

/* write.c */
tnsr_dtype audio_stored_dtype(tnsr_dtype dtype);
tnsr_status audio_create_store(struct writer *writer, int index, struct arena *arena,
                               struct store **store, tnsr_error *error);
tnsr_status audio_finish_store(struct writer *writer, int index, tnsr_error *error);

#endif
