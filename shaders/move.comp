// Copies a box between a worker's memory and a page of resident memory, in units of 1, 2, 4 or 16 bytes.
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

const uint MOST_AXES = 8u;

layout(local_size_x = 128) in;
// Each axis has a count, a stride in the worker and one in the page. Negative strides work by wrapping.
layout(push_constant) uniform Call { uint unit, to_page, count, rank, in_worker, in_page, axes[3u * MOST_AXES]; };
layout(binding = 0) buffer Worker { uint worker[]; };
layout(binding = 0) buffer WorkerQuads { uvec4 worker_quads[]; };
layout(binding = 1) buffer Page { uint page[]; };
layout(binding = 1) buffer PageQuads { uvec4 page_quads[]; };

#include "bits.glsl"

// Others may be writing the rest of a word.
#define MOVE(to, to_quads, t, from, from_quads, f) \
    if (unit == 16u) { \
        to_quads[t] = from_quads[f]; \
    } else if (unit == 4u) { \
        to[t] = from[f]; \
    } else { \
        const uint mask = (1u << 8u * unit) - 1u, shift = t * unit % 4u * 8u; \
        const uint value = from[f * unit / 4u] >> f * unit % 4u * 8u & mask; \
        atomicAnd(to[t * unit / 4u], ~(mask << shift)); \
        atomicOr(to[t * unit / 4u], value << shift); \
    }

void main()
{
    uint rest = group_index() * gl_WorkGroupSize.x + gl_LocalInvocationIndex;
    if (rest >= count)
        return;
    uvec2 at = uvec2(in_worker, in_page);
    [[unroll]] for (uint i = 0u; i < MOST_AXES; i++) {
        if (i < rank) {
            at += rest % axes[3u * i] * uvec2(axes[3u * i + 1u], axes[3u * i + 2u]);
            rest /= axes[3u * i];
        }
    }
    if (to_page != 0u) {
        MOVE(page, page_quads, at.y, worker, worker_quads, at.x)
    } else {
        MOVE(worker, worker_quads, at.x, page, page_quads, at.y)
    }
}
