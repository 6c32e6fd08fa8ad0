// Matrix products on tensor cores: f16 into f32 sums, and 8-bit integers into i32. Four subgroups
// each keep FRAGMENTS x FRAGMENTS cooperative matrices of sums.
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint M = 16u;
layout(constant_id = 2) const uint N = 16u;
layout(constant_id = 3) const uint K = 16u;

#include "bits.glsl"
#include "memory.glsl"
#include "product.glsl"

layout(binding = 0) buffer Sums { SUM sums[]; };

#define MATRIX(type, height, width, use) coopmat<type, gl_ScopeSubgroup, height, width, use>
#define TOTAL MATRIX(SUM, M, N, gl_MatrixUseAccumulator)

const uint FRAGMENTS = 4u, DEPTH = 32u, HEIGHT = 2u * FRAGMENTS * M, WIDTH = 2u * FRAGMENTS * N;
shared OPERAND a_panel[HEIGHT * DEPTH], b_panel[WIDTH * DEPTH];
shared SUM finished[4u * M * N];

OPERAND read_operand(const uint base, const uint index)
{
#if OPERAND_BYTES == 2
    return unpackFloat2x16(read_narrow(base, index, 2u)).x;
#else
    return OPERAND(read_narrow(base, index, 1u));
#endif
}

void load_panels(const Block block, const uint k)
{
    for (uint n = gl_LocalInvocationIndex; n < HEIGHT * DEPTH; n += gl_WorkGroupSize.x) {
        const uvec2 place = panel_place(n, HEIGHT, DEPTH, a_inner == 1u), at = place + uvec2(block.row, k);
        a_panel[place.x * DEPTH + place.y] =
            at.x < rows && at.y < block.end ? read_operand(a, block.origins.x + at.x * a_row + at.y * a_inner) : OPERAND(0);
    }
    for (uint n = gl_LocalInvocationIndex; n < WIDTH * DEPTH; n += gl_WorkGroupSize.x) {
        const uvec2 place = panel_place(n, WIDTH, DEPTH, b_inner == 1u), at = place + uvec2(block.column, k);
        b_panel[place.x * DEPTH + place.y] =
            at.x < columns && at.y < block.end ? read_operand(b, block.origins.y + at.x * b_column + at.y * b_inner) : OPERAND(0);
    }
}

// Through shared memory, since a fragment may hang over the edge of the results.
void write_fragment(const Block block, const uint top, const uint left)
{
    for (uint n = gl_SubgroupInvocationID; n < M * N; n += gl_SubgroupSize) {
        const uint row = block.row + top + n / N, column = block.column + left + n % N;
        const uint at = c + result_index(block, row, column);
        if (row < rows && column < columns)
            sums[at] = finished[gl_SubgroupID * M * N + n] + (adds != 0u ? sums[at] : SUM(0));
    }
}

void main()
{
    const Block block = locate_block(HEIGHT, WIDTH);
    const uint top = gl_SubgroupID / 2u * FRAGMENTS * M, left = gl_SubgroupID % 2u * FRAGMENTS * N;
    if (block.part >= parts)
        return;
    TOTAL totals[FRAGMENTS * FRAGMENTS];
    MATRIX(OPERAND, M, K, gl_MatrixUseA) a_fragment;
    MATRIX(OPERAND, K, N, gl_MatrixUseB) b_fragments[FRAGMENTS];
    [[unroll]] for (uint i = 0u; i < FRAGMENTS * FRAGMENTS; i++)
        totals[i] = TOTAL(0);
    for (uint k = block.start; k < block.end; k += DEPTH) {
        load_panels(block, k);
        barrier();
        for (uint step = 0u; step < DEPTH; step += K) {
            [[unroll]] for (uint j = 0u; j < FRAGMENTS; j++)
                coopMatLoad(b_fragments[j], b_panel, (left + j * N) * DEPTH + step, DEPTH, gl_CooperativeMatrixLayoutColumnMajor);
            [[unroll]] for (uint i = 0u; i < FRAGMENTS; i++) {
                coopMatLoad(a_fragment, a_panel, (top + i * M) * DEPTH + step, DEPTH, gl_CooperativeMatrixLayoutRowMajor);
                [[unroll]] for (uint j = 0u; j < FRAGMENTS; j++)
                    totals[i * FRAGMENTS + j] = coopMatMulAdd(a_fragment, b_fragments[j], totals[i * FRAGMENTS + j]);
            }
        }
        barrier();
    }
    [[unroll]] for (uint i = 0u; i < FRAGMENTS * FRAGMENTS; i++) {
        coopMatStore(totals[i], finished, gl_SubgroupID * M * N, N, gl_CooperativeMatrixLayoutRowMajor);
        barrier();
        write_fragment(block, top + i / FRAGMENTS * M, left + i % FRAGMENTS * N);
        barrier();
    }
}
