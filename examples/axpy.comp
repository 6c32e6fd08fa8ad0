// result = scale * x + y, as a shader for `tnsr run-op --shader`. See tnsr-run-op(1).
#version 450

layout(local_size_x = 64, local_size_x_id = 0) in;
layout(push_constant) uniform Constants { float scale; };

layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) readonly buffer Y { float y[]; };
layout(binding = 2) writeonly buffer Result { float result[]; };

void main()
{
    const uint i = gl_GlobalInvocationID.x;
    if (i < result.length())
        result[i] = scale * x[i] + y[i];
}
