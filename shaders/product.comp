// Matrix products in one lane, which ELEMENT names.
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require
#if WITH_I64
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#endif

// These follow product.c.
const uint TILED = 0u, THIN = 1u, ADD_PARTS = 2u;
const uint AS_LANE = 0u, F16 = 1u, I8 = 2u, U8 = 3u;

layout(local_size_x = 128) in;
layout(constant_id = 0) const uint KERNEL = TILED;
layout(constant_id = 1) const uint OPERANDS = AS_LANE;
layout(constant_id = 2) const uint PATCH = 4u; // an invocation's results are PATCH x PATCH

#include "bits.glsl"
#include "memory.glsl"
#include "product.glsl"

layout(binding = 0) buffer Elements { ELEMENT elements[]; };

const uint DOWN = 8u, ACROSS = 16u, DEPTH = 8u, HEIGHT = DOWN * PATCH, WIDTH = ACROSS * PATCH;
shared ELEMENT a_panel[DEPTH * HEIGHT], b_panel[DEPTH * WIDTH];

ELEMENT read_operand(const uint base, const uint index)
{
    if (OPERANDS == AS_LANE)
        return elements[base / ELEMENT_WORDS + index];
    if (OPERANDS == F16)
        return ELEMENT(FLOAT(f16_decode(read_narrow(base, index, 2u))));
    const uint code = read_narrow(base, index, 1u);
    return ELEMENT(OPERANDS == I8 ? bitfieldExtract(int(code), 0, 8) : int(code));
}

void write_result(const uint index, const ELEMENT sum)
{
    const uint at = c / ELEMENT_WORDS + index;
    elements[at] = adds != 0u ? elements[at] + sum : sum;
}

void load_panels(const Block block, const uint k)
{
    [[unroll]] for (uint n = gl_LocalInvocationIndex; n < DEPTH * HEIGHT; n += gl_WorkGroupSize.x) {
        const uvec2 place = panel_place(n, HEIGHT, DEPTH, a_inner == 1u), at = place + uvec2(block.row, k);
        a_panel[place.y * HEIGHT + place.x] =
            at.x < rows && at.y < block.end ? read_operand(a, block.origins.x + at.x * a_row + at.y * a_inner) : ELEMENT(0);
    }
    [[unroll]] for (uint n = gl_LocalInvocationIndex; n < DEPTH * WIDTH; n += gl_WorkGroupSize.x) {
        const uvec2 place = panel_place(n, WIDTH, DEPTH, b_inner == 1u), at = place + uvec2(block.column, k);
        b_panel[place.y * WIDTH + place.x] =
            at.x < columns && at.y < block.end ? read_operand(b, block.origins.y + at.x * b_column + at.y * b_inner) : ELEMENT(0);
    }
}

// Panels of both operands pass through shared memory, and each invocation keeps its sums in registers.
void multiply_tiled()
{
    const Block block = locate_block(HEIGHT, WIDTH);
    const uint x = gl_LocalInvocationIndex % ACROSS, y = gl_LocalInvocationIndex / ACROSS;
    if (block.part >= parts)
        return;
    ELEMENT sums[PATCH * PATCH], b_values[PATCH];
    [[unroll]] for (uint i = 0u; i < PATCH; i++)
        [[unroll]] for (uint j = 0u; j < PATCH; j++)
            sums[i * PATCH + j] = ELEMENT(0);
    for (uint k = block.start; k < block.end; k += DEPTH) {
        load_panels(block, k);
        barrier();
        for (uint step = 0u; step < DEPTH; step++) {
            [[unroll]] for (uint j = 0u; j < PATCH; j++)
                b_values[j] = b_panel[step * WIDTH + j * ACROSS + x];
            [[unroll]] for (uint i = 0u; i < PATCH; i++) {
                const ELEMENT a_value = a_panel[step * HEIGHT + y * PATCH + i];
                [[unroll]] for (uint j = 0u; j < PATCH; j++)
                    sums[i * PATCH + j] += a_value * b_values[j];
            }
        }
        barrier();
    }
    [[unroll]] for (uint i = 0u; i < PATCH; i++) {
        [[unroll]] for (uint j = 0u; j < PATCH; j++) {
            const uint row = block.row + y * PATCH + i, column = block.column + j * ACROSS + x;
            if (row < rows && column < columns)
                write_result(result_index(block, row, column), sums[i * PATCH + j]);
        }
    }
}

// For a matrix times a vector, and small matrices: one invocation for each part of each result.
// The parts interleave, and neighbours read neighbours whichever way the matrix lies.
void multiply_thin(const uint invocation)
{
    const uint results = batches * rows * columns;
    const bool along_inner = rows >= columns ? a_inner == 1u : b_inner == 1u;
    const uint part = along_inner ? invocation % parts : invocation / results;
    const uint result = along_inner ? invocation / parts : invocation % results;
    if (part >= parts || result >= results)
        return;
    const uvec2 origins = batch_origins(result / columns / rows) + uvec2(result / columns % rows * a_row, result % columns * b_column);
    ELEMENT sum = ELEMENT(0);
    for (uint k = inner_start + part; k < inner_end; k += parts)
        sum += read_operand(a, origins.x + k * a_inner) * read_operand(b, origins.y + k * b_inner);
    write_result(part * results + result, sum);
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
    const uint invocation = group_index() * gl_WorkGroupSize.x + gl_LocalInvocationIndex;
    if (KERNEL == TILED)
        multiply_tiled();
    else if (KERNEL == THIN)
        multiply_thin(invocation);
    else
        add_parts(invocation);
}
