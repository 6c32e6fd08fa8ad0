/* The commands whose work is all in the library: they make a tensor and write it. */
#include "cli.h"

static tnsr_status run_create(struct invocation *invocation, tnsr_error *error)
{
    return tool_create(&invocation->tool, invocation->arguments, error);
}

static const struct option create_options[] = {
    TEXT("--shape", tool.shape, "SHAPE", "such as 2,3 or 2x3; '' is a scalar"),
    TEXT("--seed", tool.seed, "N", "for the random kinds (default: 0)"),
    {0},
};

const struct command command_create = {
    "create",
    "make a tensor",
    "create KIND [ARGUMENT]... [--shape SHAPE] [-o REF]\n"
    "create zeros | ones | full V | uniform [LO HI] | normal [MEAN SD] | randint LO HI\n"
    "create arange [START] STOP [STEP] | linspace A B N | eye N [M] | values LIST",
    "tnsr create normal --shape 512,256 --seed 1 -o x.npy\ntnsr create values '[[1,2],[3,4]]' "
    "--dtype u8 -o m.h5:/small",
    1,
    -1,
    {create_options, shard_options, writing_options, reading_options},
    run_create};

static tnsr_status run_reshape(struct invocation *invocation, tnsr_error *error)
{
    return tool_reshape(&invocation->tool, invocation->arguments, error);
}

static const struct option reshape_options[] = {
    TEXT("--layout", tool.layout, "[FROM:]TO", "convert between layouts, such as nhwc:nchw"),
    TEXT("--channels", tool.channels, "C", "the real channel count of a blocked input"),
    TEXT("--permute", tool.permute, "AXES", "reorder the axes, as in 0,2,1"),
    FLAG("--transpose", tool.transpose, "reverse the axes"),
    FLAG("--squeeze", tool.squeeze, "drop the axes of extent 1"),
    TEXT("--shape", tool.shape, "SHAPE", "the new shape; one extent may be -1"),
    FLAG("--resize", tool.resize, "let --shape cut the elements, or pad them with zeros"),
    TEXT("--relabel", tool.relabel, "LAYOUT", "set the layout label, and move nothing"),
    {0},
};

const struct command command_reshape = {"reshape",
                                        "change a tensor's shape, axis order or layout",
                                        "reshape REF [OPTION]... [-o REF]",
                                        "tnsr reshape x.npy --shape 4,-1 -o y.npy\ntnsr reshape "
                                        "img.png --layout nchw --dtype f16 -o input.bin",
                                        1,
                                        1,
                                        {reshape_options, writing_options, reading_options},
                                        run_reshape};

static tnsr_status run_convert(struct invocation *invocation, tnsr_error *error)
{
    return tool_convert(&invocation->tool, invocation->arguments, error);
}

const struct command command_convert = {"convert",
                                        "change the format or dtype of tensors",
                                        "convert [NAME=]REF... [-o REF]",
                                        "tnsr convert x.npy -o x.h5 --compress zstd\ntnsr convert "
                                        "model.npz --dtype bf16 -o model.safetensors",
                                        1,
                                        -1,
                                        {shard_options, writing_options, reading_options},
                                        run_convert};

static tnsr_status run_concat(struct invocation *invocation, tnsr_error *error)
{
    return tool_concat(&invocation->tool, invocation->arguments, error);
}

static const struct option concat_options[] = {
    TEXT("--axis", tool.axis, "A", "the axis to join along (default: 0)"),
    FLAG("--stack", tool.stack, "join along a new axis"),
    FLAG("--virtual", tool.virtual, "write an HDF5 virtual dataset, and copy nothing"),
    {0},
};

const struct command command_concat = {
    "concat",
    "join tensors along an axis",
    "concat REF... [--axis A] [--stack] [-o REF]",
    "tnsr concat part-*.npy -o all.npy\ntnsr concat frame*.png --stack -o frames.h5",
    1,
    -1,
    {concat_options, writing_options, reading_options},
    run_concat};
