#include "fuzz.h"
#include "output/metadata/edit_values.h"

/* The input is what --attr takes. It is tried as a new key, and in place of a number and a text. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct edit edit;
    struct attribute made;
    tnsr_error error;
    const char *text = arena_text(&arena, (const char *)data, (int64_t)size);
    const struct attribute number = {"k", .dtype = TNSR_I16}, word = {"k", .texts = &text},
                           *olds[] = {NULL, &number, &word};
    /* No file is read. */
    if (!strchr(text, '@')) {
        const bool is_valid = edit_parse("--attr", text, &arena, &edit, &error) == TNSR_OK;
        for (int i = 0; i < 3; i++)
            if (!is_valid || edit_to_attribute(&edit, olds[i], &arena, &made, &error) != TNSR_OK)
                check_outcome(error.status, &error, NULL);
    }
    arena_free(&arena);
    return 0;
}
