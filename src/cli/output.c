/* Small pieces of terminal output. */
#include <inttypes.h>
#include <string.h>

#include "command.h"

void print_safely(FILE *stream, const char *text)
{
    /* A character at a time, since a name can be longer than any buffer. */
    while (*text) {
        char character[5] = "", escaped[24];
        const int length = text_character_length(text) ? text_character_length(text) : 1;
        memcpy(character, text, (size_t)length);
        fputs(text_escape(escaped, sizeof escaped, character), stream);
        text += length;
    }
}

void print_extents(int rank, const int64_t *extents)
{
    for (int i = 0; i < rank; i++)
        printf("%s%" PRId64, i ? "," : "", extents[i]);
}
