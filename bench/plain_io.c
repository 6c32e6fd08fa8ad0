/* The floor for a streaming job: plain_io BYTES FILE... reads the files and writes that many bytes
 * to plain.out, on every CPU, and computes nothing. Reads and writes advance together. */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "every_cpu.h"

enum { PIECE = 256 * 1024 };

static char **paths;
static long *ends; /* for each file, the pieces up to its end */
static long read_pieces, written_pieces, turns;
static int output;
static atomic_long next_turn;

static void *move_pieces(void *unused)
{
    static _Thread_local _Alignas(64) char buffer[PIECE];
    int file = -1, input = -1;
    for (long turn; (turn = atomic_fetch_add(&next_turn, 1)) < turns;) {
        const long piece = turn * read_pieces / turns, written = turn * written_pieces / turns;
        if ((turn + 1) * read_pieces / turns > piece) {
            const int earlier = file;
            while (file < 0 || ends[file] <= piece)
                file++;
            if (file != earlier && input >= 0)
                close(input);
            input = file != earlier ? open(paths[file], O_RDONLY) : input;
            if (input < 0 ||
                pread(input, buffer, PIECE, (piece - (file ? ends[file - 1] : 0)) * PIECE) <= 0)
                _exit(1);
        }
        if ((turn + 1) * written_pieces / turns > written &&
            pwrite(output, buffer, PIECE, written * PIECE) != PIECE)
            _exit(1);
    }
    return unused;
}

int main(int argc, char **argv)
{
    struct stat status;
    ends = calloc((size_t)argc, sizeof *ends);
    if (argc < 2 || !ends)
        return 2;
    paths = argv + 2;
    for (int i = 0; i < argc - 2; i++) {
        if (stat(paths[i], &status) != 0)
            return 1;
        ends[i] = read_pieces += (status.st_size + PIECE - 1) / PIECE;
    }
    written_pieces = (strtol(argv[1], NULL, 10) + PIECE - 1) / PIECE;
    turns = read_pieces > written_pieces ? read_pieces : written_pieces;
    output = open("plain.out", O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (output < 0 || (written_pieces && posix_fallocate(output, 0, written_pieces * PIECE) != 0))
        return 1;
    run_on_every_cpu(move_pieces);
    return 0;
}
