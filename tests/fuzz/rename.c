#include "session/rename.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct renaming *renaming;
    tnsr_error error;
    const char *text = arena_text(&arena, (const char *)data, (int64_t)size), *name = "blk_12.a/b";
    /* The C library's own time and memory have no bound on counted repeats and back-references. */
    const char *pattern_end = size > 2 && text[0] && text[1] ? strchrnul(text + 2, text[1]) : text;
    bool is_costly = strchr(text, '{') != NULL;
    for (const char *at = text; at < pattern_end; at++)
        is_costly |= *at == '\\' && at[1] != '.';
    if (!is_costly && (renaming_parse(&renaming, &arena, text, &error) != TNSR_OK ||
                       renaming_apply(renaming, &arena, &name, &error) != TNSR_OK))
        check_outcome(error.status, &error, NULL);
    arena_free(&arena);
    return 0;
}
