// Products of large matrices. Panels pass through shared memory, and each invocation keeps
// HEIGHT x HEIGHT sums in registers.
#version 450
#extension GL_GOOGLE_include_directive : require
#include "squares.glsl"

layout(local_size_x = 256) in;
layout(constant_id = 2) const uint HEIGHT = 4u;
layout(constant_id = 3) const uint UNROLLED = 1u; // steps of a panel

// The invocations are 16 x 16. The panels are [step][quad of lines], a's and then b's.
const uint SIDE = 16u * HEIGHT, ACROSS = SIDE / 4u, DEPTH = 512u / ACROSS;
shared QUAD panels[1024];

// Half the invocations bring a square of each operand, one panel ahead. Eight neighbours always
// touch eight neighbouring quads of a panel, or the same one, so shared memory has no conflicts.
void main()
{
    const Patch own = locate_patch(group_index(), SIDE, SIDE, 8u);
    const uint id = gl_LocalInvocationIndex, x = id % 16u, y = id / 16u;
    const bool is_b = id >= 128u, is_aligned = (LAYOUT & A_ALIGNED) != 0u;
    const Operand operand = operand_of(own, is_b, (is_b ? b_inner : a_inner) == 1u, BYTES);
    const uint quad = id % 8u + id % 128u / (2u * DEPTH) * 8u, step = id / 8u % (DEPTH / 4u) * 4u;
    const uint line = (is_b ? own.column : own.row) + 4u * quad;
    if (own.part >= parts)
        return;
    QUAD sums[8][2], steps[4];
    EACH(i, 8u)
        sums[i][0] = sums[i][1] = QUAD(0);
    Square next = read_square(operand, line, own.start + step, own.end, is_aligned);
    for (uint k = own.start; k < own.end; k += DEPTH) {
        steps_of(next, operand.along_inner, steps);
        EACH(i, 4u)
            panels[(is_b ? 512u : 0u) + (step + i) * ACROSS + quad] = steps[i];
        barrier();
        next = read_square(operand, line, k + DEPTH + step, own.end, is_aligned);
        ROLLED(turn, DEPTH / UNROLLED) EACH(u, UNROLLED) EACH(i, HEIGHT / 4u) EACH(j, HEIGHT / 4u) {
            const uint s = turn * UNROLLED + u;
            const QUAD down = panels[s * ACROSS + 16u * i + y], across = panels[512u + s * ACROSS + 16u * j + x];
            EACH(r, 4u)
                sums[4u * i + r][j] += down[r] * across;
        }
        barrier();
    }
    // The sums move up after each row, so that the loop needs no variable index.
    ROLLED(i, HEIGHT) {
        EACH(j, HEIGHT / 4u) {
            write_results(own, own.row + 4u * (16u * (i / 4u) + y) + i % 4u, own.column + 4u * (16u * j + x), sums[0][j]);
            EACH(r, HEIGHT - 1u)
                sums[r][j] = sums[r + 1u][j];
        }
    }
}
