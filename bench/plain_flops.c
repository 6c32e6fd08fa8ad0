/* The floor for a matrix product: plain_flops COUNT does that many f32 operations, as multiply-adds
 * in registers, on every CPU. */
#include <stdatomic.h>
#include <stdlib.h>

#include "every_cpu.h"

#ifdef __AVX512F__
enum { WIDTH = 16 };
#elif defined(__AVX2__)
enum { WIDTH = 8 };
#else
enum { WIDTH = 4 };
#endif
enum { CHAINS = 12, TURNS = 100000 };

typedef float vector __attribute__((vector_size(4 * WIDTH)));

static atomic_long operations_left;
static _Thread_local volatile vector seed;

static void *multiply_and_add(void *unused)
{
    vector sums[CHAINS];
    const vector term = seed + 0.5F;
    for (int i = 0; i < CHAINS; i++)
        sums[i] = seed;
    while (atomic_fetch_sub(&operations_left, 2L * WIDTH * CHAINS * TURNS) > 0)
        for (int turn = 0; turn < TURNS; turn++)
            for (int i = 0; i < CHAINS; i++)
                sums[i] = sums[i] * term + term;
    for (int i = 0; i < CHAINS; i++)
        seed = sums[i];
    return unused;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    operations_left = strtol(argv[1], NULL, 10);
    run_on_every_cpu(multiply_and_add);
    return 0;
}
