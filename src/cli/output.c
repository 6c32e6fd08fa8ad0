/* Small pieces of terminal output. */
#include <inttypes.h>
#include <string.h>

#include "cli.h"

void print_safely(FILE *stream, const char *text)
{
    /* A character at a time, since a name can be longer than any buffer. */
    while (*text) {
        char character[5] = "", escaped[24];
        const int length = tool_character_length(text) ? tool_character_length(text) : 1;
        memcpy(character, text, (size_t)length);
        fputs(tool_escape(escaped, sizeof escaped, character), stream);
        text += length;
    }
}

void print_extents(int rank, const int64_t *extents)
{
    for (int i = 0; i < rank; i++)
        printf("%s%" PRId64, i ? "," : "", extents[i]);
}

tnsr_status fail_for_memory(tnsr_error *error)
{
    return tool_fail(error, TNSR_ERROR_DATA, "out of memory");
}
