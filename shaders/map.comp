// The skeleton of every element-wise kernel. The host writes the body of fused() into the
// compiled module, as a straight line of calls.
#version 450
#extension GL_GOOGLE_include_directive : require
#if WITH_I64
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#endif

layout(local_size_x = 128) in;
layout(constant_id = 0) const uint RESULT_BYTES = 4u;
layout(push_constant) uniform Call { uint count, rank, arguments, result, failure; };

#include "bits.glsl"
#include "memory.glsl"
#include "quotient.glsl"
#include "pair.glsl"
#include "math.glsl"

uint element;
// The parameters are the extents, and then what each input, constant and check takes in turn.
uint cursor;

void note_check(const bool fails, const uvec2 value)
{
    if (fails && words[failure] == 0u && atomicCompSwap(words[failure], 0u, parameters[cursor]) == 0u) {
        words[failure + 1u] = parameters[cursor + 1u];
        write_pair(failure + 2u, value);
        words[failure + 4u] = element;
    }
    cursor += 2u;
}

#include "ops.glsl"

// An input's base, and the index of this element in it. Negative strides work by wrapping.
uvec2 locate()
{
    const uint at = cursor;
    uint index = parameters[at + 1u], rest = element;
    for (uint axis = rank - 1u; axis > 0u; axis--) {
        index += rest % parameters[arguments + axis] * parameters[at + 2u + axis];
        rest /= parameters[arguments + axis];
    }
    cursor += 2u + rank;
    return uvec2(parameters[at], index + rest * parameters[at + 2u]);
}

FUNCTION(input_1) { const uvec2 at = locate(); return uvec2(read_narrow(at.x, at.y, 1u), 0u); }
FUNCTION(input_2) { const uvec2 at = locate(); return uvec2(read_narrow(at.x, at.y, 2u), 0u); }
FUNCTION(input_4) { const uvec2 at = locate(); return uvec2(words[at.x + at.y], 0u); }
FUNCTION(input_8) { const uvec2 at = locate(); return read_pair(at.x + 2u * at.y); }

// Literals are data, because a driver would fold NaN * 0 to 0.
FUNCTION(constant)
{
    cursor += 2u;
    return uvec2(parameters[cursor - 2u], parameters[cursor - 1u]);
}

uvec2 fused(const uvec2 unused) { return unused; }

// Each invocation fills whole words, so narrow results need no 8- or 16-bit storage.
void main()
{
    const uint invocation = group_index() * gl_WorkGroupSize.x + gl_LocalInvocationIndex;
    const uint per_word = max(4u / RESULT_BYTES, 1u);
    if (invocation * per_word >= count)
        return;
    uvec2 value = uvec2(0u);
    for (uint i = 0u; i < per_word; i++) {
        element = min(invocation * per_word + i, count - 1u);
        cursor = arguments + rank;
        value |= fused(uvec2(0u)) << (i * RESULT_BYTES * 8u);
    }
    if (RESULT_BYTES == 8u)
        write_pair(result + 2u * invocation, value);
    else
        words[result + invocation] = value.x;
}
