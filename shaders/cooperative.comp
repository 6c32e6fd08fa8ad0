// Matrix products on tensor cores: 16-bit floats into f32 sums, and 8-bit integers into 32 bits.
// Panels pass through shared memory as plain bytes, the way they lie, and are read one panel ahead.
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#ifdef WITH_BF16
#extension GL_EXT_bfloat16 : require
#endif

layout(local_size_x_id = 4) in;
layout(constant_id = 1) const uint M = 16u;
layout(constant_id = 2) const uint N = 16u;
layout(constant_id = 3) const uint K = 16u;
layout(constant_id = 5) const uint SUBGROUPS = 4u; // in two rows, which share the patch of sums
layout(constant_id = 6) const uint INVOCATIONS = 128u;
layout(constant_id = 7) const uint HEIGHT = 128u;
layout(constant_id = 8) const uint WIDTH = 128u;

#include "bits.glsl"
#include "memory.glsl"
#include "product.glsl"

layout(binding = 0) buffer Sums { SUM sums[]; };

#define MATRIX(type, height, width, use) coopmat<type, gl_ScopeSubgroup, height, width, use>
#define TOTAL MATRIX(SUM, M, N, gl_MatrixUseAccumulator)

const bool A_ALONG = (LAYOUT & A_ALONG_INNER) != 0u, B_ALONG = (LAYOUT & B_ALONG_INNER) != 0u;
const uint DOWN = HEIGHT / M / 2u, ACROSS = WIDTH / N / (SUBGROUPS / 2u);
// A chunk is 16 bytes, and a panel is four chunks deep. It is addressed by cells of four elements.
const uint CHUNK = 16u / BYTES, DEPTH = 4u * CHUNK, CELLS = CHUNK / 4u;
const uint A_TURNS = (4u * HEIGHT + INVOCATIONS - 1u) / INVOCATIONS, B_TURNS = (4u * WIDTH + INVOCATIONS - 1u) / INVOCATIONS;
// The chunks of a run. One more, as padding, puts the next run in other banks.
const uint A_RUN = A_ALONG ? 4u : HEIGHT / CHUNK, B_RUN = B_ALONG ? 4u : WIDTH / CHUNK;
const uint A_STRIDE = CELLS * (A_RUN + 1u), B_STRIDE = CELLS * (B_RUN + 1u);
const uint B_PANEL = 4u * HEIGHT / A_RUN * A_STRIDE, ALL_CELLS = B_PANEL + 4u * WIDTH / B_RUN * B_STRIDE;
shared CELL panels[ALL_CELLS];
// At the end, the same memory holds this many fragments of sums.
const uint SLOTS = ALL_CELLS * BYTES / (M * N);

uvec4 read_chunk(const Operand operand, const uint n, const uint run, const uint line, const uint step, const uint end, const bool is_aligned)
{
    const uint along = n % run * CHUNK, which = n / run, nowhere = zeros * 4u / BYTES;
    const uvec2 place = locate_run(operand, line + (operand.along_inner ? which : along), step + (operand.along_inner ? along : which), end);
    if (is_aligned)
        return quads[(place.y > 0u ? place.x : nowhere) / CHUNK];
    uvec4 chunk = uvec4(0u);
    EACH(i, CHUNK)
        chunk[i * BYTES / 4u] |= read_narrow(0u, i < place.y ? place.x + i : nowhere, BYTES) << i * BYTES % 4u * 8u;
    return chunk;
}

void put_chunk(const uint panel, const uint n, const uint run, const uint count, const uvec4 chunk)
{
    if (count % INVOCATIONS == 0u || n < count)
        EACH(i, CELLS)
            panels[panel + CELLS * (n + n / run) + i] = CELL(uvec2(chunk[i * BYTES], chunk[i * BYTES + BYTES - 1u]));
}

uint in_panel(const bool along_inner, const uint stride, const uint line, const uint step)
{
    return (along_inner ? line : step) * stride + (along_inner ? step : line) / 4u;
}

// In a patch that hangs over the edge, or whose rows are not aligned, fragments go through shared
// memory. All subgroups go the same way, since lavapipe loses those that meet more barriers.
void write_fragment(const Patch own, const uint top, const uint left, TOTAL total)
{
    const uint first = c + result_index(own, top, left), slot = gl_SubgroupID % SLOTS * M * N / BYTES;
    if (own.row + HEIGHT <= rows && own.column + WIDTH <= columns && columns % 4u == 0u) {
        if (adds != 0u) {
            TOTAL earlier;
            coopMatLoad(earlier, sums, first, columns, gl_CooperativeMatrixLayoutRowMajor);
            total += earlier;
        }
        coopMatStore(total, sums, first, columns, gl_CooperativeMatrixLayoutRowMajor);
        return;
    }
    ROLLED(turn, (SUBGROUPS + SLOTS - 1u) / SLOTS) {
        const bool has_slot = gl_SubgroupID / SLOTS == turn;
        if (has_slot)
            coopMatStore(total, panels, slot, N / BYTES, gl_CooperativeMatrixLayoutRowMajor);
        barrier();
        for (uint n = gl_SubgroupInvocationID; has_slot && n < M * N; n += gl_SubgroupSize) {
            const uint at = first + n / N * columns + n % N, bits = uvec2(panels[slot + n / BYTES])[n % BYTES];
            if (top + n / N < rows && left + n % N < columns)
                sums[at] = (BYTES == 2u ? SUM(uintBitsToFloat(bits)) : SUM(bits)) + (adds != 0u ? sums[at] : SUM(0));
        }
        barrier();
    }
}

uvec4 next_a[A_TURNS], next_b[B_TURNS];

void read_ahead(const Patch own, const uint k)
{
    EACH(i, A_TURNS)
        next_a[i] = read_chunk(operand_of(own, false, A_ALONG, BYTES), i * INVOCATIONS + gl_LocalInvocationIndex, A_RUN, own.row, k, own.end, (LAYOUT & A_ALIGNED) != 0u);
    EACH(i, B_TURNS)
        next_b[i] = read_chunk(operand_of(own, true, B_ALONG, BYTES), i * INVOCATIONS + gl_LocalInvocationIndex, B_RUN, own.column, k, own.end, (LAYOUT & B_ALIGNED) != 0u);
}

void main()
{
    const Patch own = locate_patch(group_index(), HEIGHT, WIDTH, 8u);
    const uint top = gl_SubgroupID % 2u * DOWN * M, left = gl_SubgroupID / 2u * ACROSS * N;
    if (own.part >= parts)
        return;
    TOTAL totals[DOWN * ACROSS];
    MATRIX(OPERAND, M, K, gl_MatrixUseA) down;
    MATRIX(OPERAND, K, N, gl_MatrixUseB) across[ACROSS];
    EACH(i, DOWN * ACROSS)
        totals[i] = TOTAL(0);
    read_ahead(own, own.start);
    for (uint k = own.start; k < own.end; k += DEPTH) {
        EACH(i, A_TURNS)
            put_chunk(0u, i * INVOCATIONS + gl_LocalInvocationIndex, A_RUN, 4u * HEIGHT, next_a[i]);
        EACH(i, B_TURNS)
            put_chunk(B_PANEL, i * INVOCATIONS + gl_LocalInvocationIndex, B_RUN, 4u * WIDTH, next_b[i]);
        barrier();
        read_ahead(own, k + DEPTH);
        EACH(s, DEPTH / K) {
            EACH(j, ACROSS) {
                const uint at = B_PANEL + in_panel(B_ALONG, B_STRIDE, left + j * N, s * K);
                if (B_ALONG)
                    coopMatLoad(across[j], panels, at, B_STRIDE, gl_CooperativeMatrixLayoutColumnMajor);
                else
                    coopMatLoad(across[j], panels, at, B_STRIDE, gl_CooperativeMatrixLayoutRowMajor);
            }
            EACH(i, DOWN) {
                const uint at = in_panel(A_ALONG, A_STRIDE, top + i * M, s * K);
                if (A_ALONG)
                    coopMatLoad(down, panels, at, A_STRIDE, gl_CooperativeMatrixLayoutRowMajor);
                else
                    coopMatLoad(down, panels, at, A_STRIDE, gl_CooperativeMatrixLayoutColumnMajor);
                EACH(j, ACROSS)
                    totals[i * ACROSS + j] = coopMatMulAdd(down, across[j], totals[i * ACROSS + j]);
            }
        }
        barrier();
    }
    EACH(i, DOWN) EACH(j, ACROSS)
        write_fragment(own, own.row + top + i * M, own.column + left + j * N, totals[i * ACROSS + j]);
}
