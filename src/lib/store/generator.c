/* Random numbers come from Philox, a counter-based generator: element i needs no earlier one. */
#include <Random123/philox.h>

#include "store/store.h"

struct generated_bytes {
    struct bytes bytes;
    struct generator generator;
};

static philox4x64_ctr_t random_bits(const struct generator *generator, int64_t counter)
{
    const philox4x64_ctr_t position = {{(uint64_t)counter}};
    const philox4x64_key_t key = {{generator->seed, generator->stream}};
    return philox4x64(position, key);
}

static void fill_units(const struct generator *generator, int64_t first, double *to, int64_t count)
{
    for (int64_t i = 0; i < count;) {
        const philox4x64_ctr_t bits = random_bits(generator, (first + i) / 4);
        for (int64_t word = (first + i) % 4; word < 4 && i < count; word++)
            to[i++] = (double)(int64_t)(bits.v[word] >> 11) * 0x1p-53;
    }
}

/* Scales 128 random bits to the span, which leaves a bias below 2^-64. */
static void fill_integers(const struct generator *generator, int64_t first, uint64_t *to,
                          int64_t count)
{
    const unsigned __int128 choices = (unsigned __int128)generator->span + 1;
    for (int64_t i = 0; i < count;) {
        const philox4x64_ctr_t bits = random_bits(generator, (first + i) / 2);
        for (int64_t pair = (first + i) % 2; pair < 2 && i < count; pair++)
            to[i++] =
                (uint64_t)((bits.v[2 * pair] * choices + (bits.v[2 * pair + 1] * choices >> 64)) >>
                           64);
    }
}

static tnsr_status generate(struct bytes *bytes, int64_t offset, void *to, int64_t count,
                            tnsr_error *error)
{
    (void)error;
    const struct generator *generator = &((struct generated_bytes *)bytes)->generator;
    if (generator->kind == GENERATE_UNIT)
        fill_units(generator, offset / 8, to, count / 8);
    else if (generator->kind == GENERATE_INTEGER)
        fill_integers(generator, offset / 8, to, count / 8);
    else
        for (int64_t i = 0; i < count / 8; i++)
            ((int64_t *)to)[i] = offset / 8 + i;
    return TNSR_OK;
}

tnsr_status generator_store_open(struct store **out, struct arena *arena,
                                 struct generator generator, const struct shape *shape,
                                 tnsr_error *error)
{
    static const tnsr_dtype dtypes[] = {TNSR_I64, TNSR_F64, TNSR_U64};
    struct generated_bytes *source = ARENA_NEW(arena, struct generated_bytes, 1);
    TRY_ALLOC(source, error);
    *source = (struct generated_bytes){
        {.read = generate, .access = BYTES_MEMORY, .cost = COST_OF_MEMORY, .label = "generator"},
        generator};
    return flat_store_open(out, arena, (struct flat_layout){&source->bytes}, dtypes[generator.kind],
                           shape, error);
}
