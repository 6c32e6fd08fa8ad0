// What the matrix kernels share. Part p of a split product covers its own stretch of the inner
// axis, and writes its own copy of the results.

layout(push_constant) uniform Call {
    uint a, b, c, rows, columns, batches, a_row, a_inner, b_inner, b_column;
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

// The results that one workgroup makes.
struct Block { uint part, batch, row, column, start, end; uvec2 origins; };

Block locate_block(const uint height, const uint width)
{
    const uint across = (columns + width - 1u) / width, down = (rows + height - 1u) / height;
    const uint matrix = group_index() / across / down, part = matrix / batches;
    const uint start = inner_start + part * part_length;
    return Block(part, matrix % batches, group_index() / across % down * height, group_index() % across * width,
                 start, min(start + part_length, inner_end), batch_origins(matrix % batches));
}

uint result_index(const Block block, const uint row, const uint column)
{
    return ((block.part * batches + block.batch) * rows + row) * columns + column;
}

// Which (line, step along the inner axis) of a panel item n is. Neighbours follow the operand's
// dense axis.
uvec2 panel_place(const uint n, const uint lines, const uint depth, const bool inner_is_dense)
{
    return inner_is_dense ? uvec2(n / depth, n % depth) : uvec2(n % lines, n / lines);
}
