/* Passes a chunk through its filters. */
#include <stdlib.h>

#include "base/sizes.h"
#include "codec/codec.h"

tnsr_status pipeline_prepare(const struct pipeline *pipeline, const char *label, tnsr_error *error)
{
    for (int i = 0; i < pipeline->count; i++) {
        const struct codec *codec = codec_find(pipeline->filters[i].id);
        if (codec && codec->library)
            TRY(dynlib_need(codec->library, label, error));
    }
    return TNSR_OK;
}

bool pipeline_is_built_in(const struct pipeline *pipeline)
{
    for (int i = 0; i < pipeline->count; i++) {
        const struct codec *codec = codec_find(pipeline->filters[i].id);
        if (!codec || !codec->decode)
            return false;
    }
    return true;
}

static void take_output(struct coder *coder, int64_t size)
{
    char *input = coder->data;
    coder->data = coder->spare;
    coder->spare = input;
    coder->size = size;
}

/* The spare buffer goes first, so that a huge chunk is never held three times over. */
static int64_t decode_into(char *to, const struct pipeline *pipeline, const struct filter *filter,
                           struct coder *coder)
{
    free(coder->spare);
    coder->spare = to;
    coder->capacity = pipeline->chunk_bytes;
    const int64_t size = codec_find(filter->id)->decode(coder, filter, pipeline->element_bytes);
    coder->spare = NULL;
    coder->capacity = 0;
    return size;
}

const char *pipeline_decode(const struct pipeline *pipeline, uint32_t skipped, struct coder *coder,
                            char *to)
{
    const int last = __builtin_ffs((int)~skipped) - 1;
    for (int i = pipeline->count - 1; i >= 0; i--) {
        if (skipped >> i & 1)
            continue;
        const struct filter *filter = &pipeline->filters[i];
        const struct codec *codec = codec_find(filter->id);
        if (to && i == last) {
            coder->size = decode_into(to, pipeline, filter, coder);
            to = NULL;
        } else {
            take_output(coder, codec->decode(coder, filter, pipeline->element_bytes));
        }
        if (coder->size < 0)
            return codec->failure;
    }
    if (coder->size != pipeline->chunk_bytes)
        return CODEC_WRONG_SIZE;
    if (to)
        copy_bytes(to, coder->data, coder->size);
    return NULL;
}

const char *pipeline_encode(const struct pipeline *pipeline, uint32_t *skipped, struct coder *coder)
{
    *skipped = 0;
    for (int i = 0; i < pipeline->count; i++) {
        const int64_t size =
            !coder_reserve(coder, coder->size)
                ? -1
                : codec_find(pipeline->filters[i].id)
                      ->encode(coder, &pipeline->filters[i], pipeline->element_bytes);
        if (size < 0)
            return "out of memory";
        if (size == 0)
            *skipped |= 1U << i;
        else
            take_output(coder, size);
    }
    return NULL;
}
