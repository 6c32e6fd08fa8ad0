/* The floor for a transposition in bounded memory: plain_bands FILE SIDE BYTES reads a square f32
 * matrix in bands of columns that fill BYTES, and writes each band to plain.out as it is. */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "every_cpu.h"

static int input, output;
static long side, row_bytes, run_bytes;
static atomic_long next_run;

static void *move_bands(void *unused)
{
    const size_t size = (size_t)(side * run_bytes);
    char *band = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(band, size, MADV_HUGEPAGE);
    for (long start; (start = atomic_fetch_add(&next_run, run_bytes)) < row_bytes;) {
        const long run = row_bytes - start < run_bytes ? row_bytes - start : run_bytes;
        for (long row = 0; row < side; row++)
            if (pread(input, band + row * run, (size_t)run, row * row_bytes + start) != run)
                _exit(1);
        if (pwrite(output, band, (size_t)(side * run), side * start) != side * run)
            _exit(1);
    }
    return unused;
}

int main(int argc, char **argv)
{
    side = argc == 4 ? strtol(argv[2], NULL, 10) : 0;
    if (side < 1)
        return 2;
    row_bytes = 4 * side;
    run_bytes = strtol(argv[3], NULL, 10) / row_bytes * 4;
    input = open(argv[1], O_RDONLY);
    output = open("plain.out", O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (input < 0 || output < 0 || posix_fallocate(output, 0, side * row_bytes) != 0)
        return 1;
    run_on_every_cpu(move_bands);
    return 0;
}
