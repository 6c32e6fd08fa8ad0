#include "formats/torch/torch.h"
#include "fuzz.h"

/* The input is a source file of an archive. Within one, its checksum would hide it from the fuzzer.
 */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct torch_file file = {0};
    tnsr_error error;
    char *code = arena_text(&arena, (const char *)data, (int64_t)size);
    if (!code || torch_read_classes(&file, "__torch__", code, &arena, &error) != TNSR_OK)
        abort();
    arena_free(&arena);
    return 0;
}
