#include "base/sizes.h"
#include "fuzz.h"

/* The first bytes choose a codec and its settings. The rest is decoded, and must survive coding. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const int ids[] = {FILTER_BITSHUFFLE, FILTER_LZ4, FILTER_LZ4_BLOCK, FILTER_CRC32C,
                              FILTER_BLOSC};
    if (size < 5)
        return 0;
    struct filter filter = codec_filter(codec_find(ids[data[0] % COUNT_OF(ids)]), 1);
    struct pipeline pipeline = {&filter, 1, 1 + data[1] % 16, (int64_t)size - 4};
    struct coder coder = {0};
    uint32_t skipped;
    filter.values[BITSHUFFLE_AT_BLOCK] = filter.id == FILTER_BITSHUFFLE ? 8U * data[2] : 0;
    filter.values[BITSHUFFLE_AT_CODEC] = data[3] % 4 == 1 ? 0 : data[3] % 4;
    if (pipeline_prepare(&pipeline, "input", NULL) != TNSR_OK)
        abort();
    coder.size = pipeline.chunk_bytes;
    if (!coder_reserve(&coder, coder.size))
        abort();
    memcpy(coder.data, data + 4, size - 4);
    pipeline_decode(&pipeline, 0, &coder, NULL);
    memcpy(coder.data, data + 4, (size_t)(coder.size = pipeline.chunk_bytes));
    if (codec_find(filter.id)->encode && (pipeline_encode(&pipeline, &skipped, &coder) ||
                                          pipeline_decode(&pipeline, skipped, &coder, NULL) ||
                                          memcmp(coder.data, data + 4, size - 4) != 0))
        abort();
    coder_free(&coder);
    return 0;
}
