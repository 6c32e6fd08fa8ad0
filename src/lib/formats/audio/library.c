/* Opens libsndfile on demand, and gives it handles on tnsr's bytes. */
#include "base/sizes.h"
#include "formats/audio/audio.h"

struct sndfile_functions sndfile;
static struct dynlib library = {{"libsndfile.so.1"},
                                "libsndfile1",
                                (const char *const[]){SNDFILE_FUNCTIONS(DYNLIB_NAME) NULL},
                                &sndfile};

const char *const sound_tag_names[SF_STR_LAST + 1] = {
    [SF_STR_TITLE] = "title",     [SF_STR_COPYRIGHT] = "copyright", [SF_STR_ARTIST] = "artist",
    [SF_STR_COMMENT] = "comment", [SF_STR_DATE] = "date",           [SF_STR_ALBUM] = "album",
    [SF_STR_LICENSE] = "license", [SF_STR_TRACKNUMBER] = "track",   [SF_STR_GENRE] = "genre"};

static sf_count_t on_size(void *own)
{
    return ((struct sound *)own)->size;
}

static sf_count_t on_seek(sf_count_t offset, int whence, void *own)
{
    struct sound *s = own;
    const int64_t from = whence == SEEK_CUR ? s->position : s->size;
    if (whence != SEEK_SET && __builtin_add_overflow(offset, from, &offset))
        return -1;
    return offset < 0 ? -1 : (s->position = offset);
}

static sf_count_t on_read(void *to, sf_count_t count, void *own)
{
    struct sound *s = own;
    count = max64(0, min64(count, s->size - s->position));
    if (s->bytes->read(s->bytes, s->position, to, count, &s->failure) != TNSR_OK)
        return 0;
    s->position += count;
    return count;
}

static sf_count_t on_write(const void *from, sf_count_t count, void *own)
{
    struct sound *s = own;
    if (s->bytes->write(s->bytes, s->position, from, count, &s->failure) != TNSR_OK)
        return 0;
    s->position += count;
    s->size = max64(s->size, s->position);
    return count;
}

static sf_count_t on_tell(void *own)
{
    return ((struct sound *)own)->position;
}

tnsr_status sound_check(const struct sound *sound, bool went_well, tnsr_error *error)
{
    if (sound->failure.status != TNSR_OK)
        return fail_data(error, "%s", sound->failure.message);
    if (sndfile.sf_error(sound->file))
        return fail_data(error, "%s: %s", sound->bytes->label, sndfile.sf_strerror(sound->file));
    return went_well ? TNSR_OK
                     : fail_data(error, "%s: truncated or damaged: it lacks frames that it states",
                                 sound->bytes->label);
}

tnsr_status sound_open(struct sound *sound, int mode, tnsr_error *error)
{
    /* Why an opening failed is kept in a global. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    SF_VIRTUAL_IO calls = {on_size, on_seek, on_read, on_write, on_tell};
    TRY(dynlib_need(&library, sound->bytes->label, error));
    pthread_mutex_lock(&lock);
    sound->file = sndfile.sf_open_virtual(&calls, mode, &sound->info, sound);
    const tnsr_status status = sound_check(sound, sound->file != NULL, error);
    pthread_mutex_unlock(&lock);
    return status;
}

void sound_close(void *object)
{
    struct sound *sound = object;
    if (sound->file)
        sndfile.sf_close(sound->file);
    sound->file = NULL;
}
