/* The floor for a streaming job: plain_io BYTES FILE... reads the files and writes that many bytes
 * to plain.out, on every CPU, and computes nothing. */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "every_cpu.h"

enum { PIECE = 1024 * 1024, MOST = 64 };

static int inputs[MOST], input_count, output;
static off_t output_bytes;
static atomic_long next_piece;

static void *move_pieces(void *unused)
{
    static _Thread_local char buffer[PIECE];
    for (ssize_t moved = 1; moved > 0;) {
        const off_t offset = atomic_fetch_add(&next_piece, 1) * PIECE;
        moved = 0;
        for (int i = 0; i < input_count; i++)
            moved += pread(inputs[i], buffer, PIECE, offset);
        if (offset < output_bytes)
            moved += pwrite(output, buffer, PIECE, offset);
    }
    return unused;
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return 2;
    output_bytes = strtol(argv[1], NULL, 10);
    output = open("plain.out", O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (output < 0 || (output_bytes && posix_fallocate(output, 0, output_bytes) != 0))
        return 1;
    for (; input_count < argc - 2 && input_count < MOST; input_count++)
        if ((inputs[input_count] = open(argv[input_count + 2], O_RDONLY)) < 0)
            return 1;
    run_on_every_cpu(move_pieces);
    return 0;
}
