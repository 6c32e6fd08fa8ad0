/* libhdf5 does not survive every failed allocation. The linker therefore sends the allocations of
 * all the code in the program here, where a failure ends it cleanly: no output has a name yet. */
#include <unistd.h>

#include "base/outfolder.h"
#include "command.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap sets these names. */
void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);
char *__real_strdup(const char *text);

static void *checked(void *memory, bool wanted)
{
    if (memory || !wanted)
        return memory;
    outfile_abandon();
    outfolder_abandon();
    fputs("tnsr: out of memory\n", stderr);
    _exit(TNSR_ERROR_DATA);
}

void *__wrap_malloc(size_t size)
{
    return checked(__real_malloc(size), size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return checked(__real_calloc(count, size), count && size);
}

void *__wrap_realloc(void *memory, size_t size)
{
    return checked(__real_realloc(memory, size), size);
}

char *__wrap_strdup(const char *text)
{
    return checked(__real_strdup(text), true);
}
/* NOLINTEND(bugprone-reserved-identifier) */
