// A worker's memory is one buffer. Offsets into it count 32-bit words.

layout(binding = 0) buffer Memory { uint words[]; };
layout(binding = 0) buffer Pairs { uvec2 pairs[]; };
layout(binding = 0) buffer Quads { uvec4 quads[]; };
// The same buffer, for the parameters that do not fit in push constants.
layout(binding = 1) readonly buffer Parameters { uint parameters[]; };

uint read_narrow(const uint base, const uint index, const uint bytes)
{
    const uint per_word = 4u / bytes;
    return bitfieldExtract(words[base + index / per_word], int(index % per_word * bytes * 8u), int(bytes * 8u));
}

uvec2 read_pair(const uint at) { return uvec2(words[at], words[at + 1u]); }

void write_pair(const uint at, const uvec2 value)
{
    words[at] = value.x;
    words[at + 1u] = value.y;
}
