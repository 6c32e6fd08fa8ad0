// What the kernels for products in one compute type share. ELEMENT and QUAD name its types. Operands are read
// in squares of 4 lines by 4 steps, which is four vector loads whichever way they lie.
#extension GL_EXT_control_flow_attributes : require
#if WITH_I64
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#endif

// These follow product.c.
const uint AS_TYPE = 0u, F16 = 1u, BF16 = 2u, I8 = 3u, U8 = 4u;

layout(constant_id = 1) const uint OPERANDS = AS_TYPE;
// Never changed. SwiftShader would unroll loops to a literal before it drops the unused kinds of load,
// and then take minutes to compile them.
layout(constant_id = 9) const uint FOUR = 4u;

#include "bits.glsl"
#include "memory.glsl"
#include "product.glsl"

layout(binding = 0) buffer Elements { ELEMENT elements[]; };
layout(binding = 0) buffer ElementQuads { QUAD element_quads[]; };

const uint BYTES = OPERANDS == AS_TYPE ? 4u * ELEMENT_WORDS : OPERANDS <= BF16 ? 2u : 1u;

// Four elements as they were read. Narrow ones are decoded only when needed, so that nothing waits for the load.
struct Run { QUAD values; uvec2 codes; };
struct Square { Run runs[4]; };

Run read_run(const uvec2 place, const bool is_aligned)
{
    const uint nowhere = zeros * 4u / BYTES, quad = (place.y > 0u ? place.x : nowhere) / 4u;
    Run run = Run(QUAD(0), uvec2(0u));
    if (is_aligned && OPERANDS == AS_TYPE)
        run.values = element_quads[quad];
    else if (is_aligned)
        run.codes = BYTES == 2u ? pairs[quad] : uvec2(words[quad], 0u);
    else EACH(i, FOUR) {
        const uint at = i < place.y ? place.x + i : nowhere;
        if (OPERANDS == AS_TYPE)
            run.values[i] = elements[at];
        else
            run.codes[i * BYTES / 4u % 2u] |= read_narrow(0u, at, BYTES) << i * BYTES % 4u * 8u;
    }
    return run;
}

QUAD decode(const Run run)
{
    const uvec4 halves = uvec4(run.codes & 0xffffu, run.codes >> 16).xzyw;
    const uvec4 bytes = uvec4(run.codes.x) << uvec4(24, 16, 8, 0);
    if (OPERANDS == F16)
        return QUAD(FLOAT(uvec4(f16_decode(halves.x), f16_decode(halves.y), f16_decode(halves.z), f16_decode(halves.w))));
    return OPERANDS == AS_TYPE ? run.values : OPERANDS == BF16 ? QUAD(FLOAT(halves << 16))
         : OPERANDS == I8 ? QUAD(ivec4(bytes) >> 24) : QUAD(bytes >> 24);
}

Square read_square(const Operand operand, const uint line, const uint step, const uint end, const bool is_aligned)
{
    Square square;
    EACH(i, FOUR)
        square.runs[i] = read_run(locate_run(operand, line + (operand.along_inner ? i : 0u), step + (operand.along_inner ? 0u : i), end), is_aligned);
    return square;
}

// For each step, its four lines.
void steps_of(const Square square, const bool along_inner, out QUAD steps[4])
{
    QUAD runs[4];
    EACH(i, FOUR)
        runs[i] = decode(square.runs[i]);
    EACH(i, FOUR)
        steps[i] = along_inner ? QUAD(runs[0][i], runs[1][i], runs[2][i], runs[3][i]) : runs[i];
}

void write_result(const uint index, const ELEMENT sum)
{
    const uint at = c / ELEMENT_WORDS + index;
    elements[at] = adds != 0u ? elements[at] + sum : sum;
}

void write_results(const Patch own, const uint row, const uint column, const QUAD sums)
{
    const uint index = result_index(own, row, column), quad = (c / ELEMENT_WORDS + index) / 4u;
    if ((LAYOUT & RESULTS_ALIGNED) == 0u)
        ROLLED(i, row < rows && column < columns ? min(columns - column, 4u) : 0u)
            write_result(index + i, i < 2u ? (i == 0u ? sums.x : sums.y) : i == 2u ? sums.z : sums.w);
    else if (row < rows && column < columns)
        element_quads[quad] = adds != 0u ? element_quads[quad] + sums : sums;
}
