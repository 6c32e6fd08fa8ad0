/* Walks the chunks of a WAV or FLAC file. libsndfile takes a WAV file that is cut short for a
 * shorter sound, and does not tell what it passes over. */
#include <inttypes.h>

#include "base/sizes.h"
#include "base/text.h"
#include "formats/audio/audio.h"
#include "io/cursor.h"

enum { MOST_CHUNKS = 10000 };

/* ffmpeg, sox and arecord each state a size near a limit when they write to a pipe. */
static bool is_unknown(int64_t size)
{
    return size == UINT32_MAX || (size > INT32_MAX - 8192 && size <= (int64_t)INT32_MAX + 1);
}

tnsr_status riff_check(struct input *input, bool *has_more, tnsr_error *error)
{
    struct cursor c = {&input->bytes,  12,    input->size,
                       "the WAV file", error, input->head[3] == 'X'};
    int64_t long_size = -1;
    bool has_data = false;
    *has_more = false;
    for (int i = 0; i < MOST_CHUNKS && c.end - c.position >= 8; i++) {
        char name[5] = "";
        TRY(cursor_read(&c, name, 4));
        int64_t size = cursor_integer(&c, 4);
        const int64_t start = c.position;
        if (strcmp(name, "ds64") == 0 && cursor_skip(&c, 8) == TNSR_OK)
            long_size = cursor_integer(&c, 8);
        if (strcmp(name, "data") == 0 && !has_data) {
            has_data = true;
            if (size == UINT32_MAX && long_size >= 0)
                size = long_size;
            else if (is_unknown(size) && size > c.end - start)
                size = c.end - start;
            if (size > c.end - start)
                return fail_data(error,
                                 "%s: truncated: it has %" PRId64
                                 " bytes of samples, but states %" PRId64,
                                 input->path, c.end - start, size);
        }
        *has_more |= text_find_word("fmt ,fact,data,ds64,LIST,PEAK,JUNK,PAD ,FLLR", ',', name) < 0;
        c.position = min64(start + round_up(size, 2), c.end);
    }
    return c.status;
}

tnsr_status flac_check(struct input *input, bool *has_more, tnsr_error *error)
{
    enum { LAST = 0x80, APPLICATION = 2, TAGS = 4 };
    struct cursor c = {&input->bytes, 4, input->size, "the FLAC file", error, true};
    for (int64_t kind = 0, i = 0; !(kind & LAST) && i < MOST_CHUNKS; i++) {
        kind = cursor_integer(&c, 1);
        *has_more |= (kind & ~LAST) == APPLICATION || (kind & ~LAST) > TAGS;
        TRY(cursor_skip(&c, cursor_integer(&c, 3)));
    }
    return TNSR_OK;
}
