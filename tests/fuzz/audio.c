#include "formats/audio/audio.h"
#include "fuzz.h"

/* libsndfile parses the rest. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {bytes_of_memory((void *)data), .path = "input", .size = (int64_t)size};
    tnsr_error error;
    memcpy(input.head, data, size < INPUT_HEAD ? size : INPUT_HEAD);
    if ((size % 2 ? flac_check : riff_check)(&input, &(bool){0}, &error) != TNSR_OK)
        check_outcome(error.status, &error, NULL);
    return 0;
}
