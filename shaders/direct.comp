// Products in which an operand is too little used to earn a panel, and the sum of a split product's parts.
#version 450
#extension GL_GOOGLE_include_directive : require
#include "squares.glsl"

layout(local_size_x = 128) in;
// The results of a patch, and the invocations that share its inner axis.
layout(constant_id = 2) const uint HEIGHT = 4u;
layout(constant_id = 3) const uint WIDTH = 4u;
layout(constant_id = 4) const uint LANES = 1u;
layout(constant_id = 5) const bool ADDS_PARTS = false;

shared ELEMENT partial_sums[LANES > 1u ? 128u * HEIGHT * WIDTH : 1u];

// Lanes add up their sums in a fixed order.
void write_patch(const Patch own, const uint lane, const uint lane_stride, const QUAD sums[4])
{
    const uint first = gl_LocalInvocationIndex - lane * lane_stride;
    EACH(i, HEIGHT) EACH(j, WIDTH)
        partial_sums[(i * WIDTH + j) * 128u + gl_LocalInvocationIndex] = sums[i][j];
    barrier();
    [[dont_unroll]] for (uint n = lane; n < HEIGHT * WIDTH && own.part < parts; n += LANES) {
        ELEMENT sum = ELEMENT(0);
        ROLLED(other, LANES)
            sum += partial_sums[n * 128u + first + other * lane_stride];
        if (own.row + n / WIDTH < rows && own.column + n % WIDTH < columns)
            write_result(result_index(own, own.row + n / WIDTH, own.column + n % WIDTH), sum);
    }
}

// Small matrices have an invocation for each patch. A matrix and a vector have several lanes for one,
// placed so that neighbours read neighbours.
void multiply_directly()
{
    const bool are_adjacent = (LAYOUT & LANES_ADJACENT) != 0u;
    const uint id = gl_LocalInvocationIndex, slots = 128u / LANES, lane = are_adjacent ? id % LANES : id / slots;
    const Patch own = locate_patch(group_index() * slots + (are_adjacent ? id / LANES : id % slots), HEIGHT, WIDTH, 1u);
    const Operand left = operand_of(own, false, (LAYOUT & A_ALONG_INNER) != 0u, BYTES);
    const Operand right = operand_of(own, true, (LAYOUT & B_ALONG_INNER) != 0u, BYTES);
    const uint end = own.part < parts ? own.end : 0u;
    QUAD sums[4] = {QUAD(0), QUAD(0), QUAD(0), QUAD(0)}, down[4], across[4];
    for (uint k = own.start + 4u * lane; k < end; k += 4u * LANES) {
        steps_of(read_square(left, own.row, k, end, (LAYOUT & A_ALIGNED) != 0u), left.along_inner, down);
        steps_of(read_square(right, own.column, k, end, (LAYOUT & B_ALIGNED) != 0u), right.along_inner, across);
        EACH(s, 4u) EACH(i, HEIGHT) EACH(j, WIDTH)
            sums[i][j] += down[s][i] * across[s][j];
    }
    if (LANES > 1u)
        write_patch(own, lane, are_adjacent ? 1u : slots, sums);
    else ROLLED(i, own.part < parts ? HEIGHT : 0u)
        write_results(own, own.row + i, own.column, i < 2u ? (i == 0u ? sums[0] : sums[1]) : i == 2u ? sums[2] : sums[3]);
}

void add_parts(const uint result)
{
    const uint results = batches * rows * columns;
    if (result >= results)
        return;
    ELEMENT sum = ELEMENT(0);
    for (uint part = 0u; part < parts; part++)
        sum += elements[a / ELEMENT_WORDS + part * results + result];
    write_result(result, sum);
}

void main()
{
    if (ADDS_PARTS)
        add_parts(group_index() * 128u + gl_LocalInvocationIndex);
    else
        multiply_directly();
}
