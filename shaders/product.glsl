// What the matrix kernels share. Part p of a split product covers its own stretch of the inner
// axis, and writes its own copy of the results. What lies past an operand's edge is read from
// `zeros`, so that no load needs a branch or a mask.

// These follow product.c.
const uint A_ALONG_INNER = 1u, B_ALONG_INNER = 2u, A_ALIGNED = 4u, B_ALIGNED = 8u, LANES_ADJACENT = 16u, RESULTS_ALIGNED = 32u;

#define EACH(i, count) [[unroll]] for (uint i = 0u; i < count; i++)
#define ROLLED(i, count) [[dont_unroll]] for (uint i = 0u; i < (count); i++)

layout(constant_id = 0) const uint LAYOUT = 0u;
layout(push_constant) uniform Call {
    uint a, b, c, zeros, rows, columns, batches, a_row, a_inner, b_inner, b_column;
    uint inner_start, inner_end, part_length, parts, adds, arguments, batch_rank;
};

// The origins of a batch's two matrices. The parameters are an extent and two strides for each
// batch axis, innermost first.
uvec2 batch_origins(uint batch)
{
    uvec2 origins = uvec2(0u);
    for (uint at = arguments; at < arguments + 3u * batch_rank; at += 3u) {
        origins += batch % parameters[at] * uvec2(parameters[at + 1u], parameters[at + 2u]);
        batch /= parameters[at];
    }
    return origins;
}

// The results that a workgroup or an invocation makes.
struct Patch { uint part, batch, row, column, start, end; uvec2 origins; };

// Patches go down a band of that many rows before they go across, so that those which run together
// share their operands in the cache.
Patch locate_patch(const uint index, const uint height, const uint width, const uint band)
{
    const uint across = (columns + width - 1u) / width, down = (rows + height - 1u) / height;
    const uint matrix = index / (across * down), part = matrix / batches, place = index % (across * down);
    const uint top = place / (band * across) * band, tall = min(band, down - top), within = place % (band * across);
    const uint start = inner_start + part * part_length;
    return Patch(part, matrix % batches, (top + within % tall) * height, within / tall * width,
                 start, min(start + part_length, inner_end), batch_origins(matrix % batches));
}

uint result_index(const Patch own, const uint row, const uint column)
{
    return ((own.part * batches + own.batch) * rows + row) * columns + column;
}

// A matrix as lines (a's rows, or b's columns) by steps along the inner axis. It lies in runs along
// one of the two. Its origin and the stride between runs count its own elements.
struct Operand { uint origin, stride, lines; bool along_inner; };

Operand operand_of(const Patch own, const bool is_b, const bool along_inner, const uint bytes)
{
    const uint line_stride = is_b ? b_column : a_row, inner_stride = is_b ? b_inner : a_inner;
    return Operand((is_b ? b : a) * 4u / bytes + (is_b ? own.origins.y : own.origins.x),
                   along_inner ? line_stride : inner_stride, is_b ? columns : rows, along_inner);
}

// Where a run begins, and how many elements it has before the edge.
uvec2 locate_run(const Operand operand, const uint line, const uint step, const uint end)
{
    const uvec2 at = operand.along_inner ? uvec2(step, line) : uvec2(line, step);
    const uvec2 edge = operand.along_inner ? uvec2(end, operand.lines) : uvec2(operand.lines, end);
    return uvec2(operand.origin + at.y * operand.stride + at.x, at.x < edge.x && at.y < edge.y ? edge.x - at.x : 0u);
}
