#!/usr/bin/env bats
# tnsr-convert(1).

load common

@test "inputs get the names that are given, or their files' stems" {
    cp x.npy y.npy
    tnsr convert w=x.npy y.npy -o m.npz
    prints $'w\ny' info m.npz --field name
    tnsr convert old=m.npz -o m.h5
    prints $'/old/w\n/old/y' info m.h5 --field name
    refused 2 "it holds 2 tensors" convert m.npz -o out.npy
}

@test "a float --dtype changes only the floats of a container" {
    tnsr run-op -e '{"ids": [1], "w": [0.5]}' -o m.npz
    tnsr convert m.npz --dtype f16 -o half.npz
    prints $'i64\nf16' info half.npz --field dtype
    tnsr run-op -e '{"ids": arange(2), "w": ones(2)}' --dtype f16 -o made.npz
    prints $'i64\nf16' info made.npz --field dtype
}

@test "--lora needs an adapter's folder, and one whole model" {
    tnsr convert w=x.npy -o m.npz
    refused 3 "no adapter_config.json" convert m.npz --lora . -o out.npz
    refused 2 "must be finite" convert m.npz --lora .=nan -o out.npz
    refused 2 "not one tensor" convert m.npz:w --lora . -o out.npz
    refused 2 "one model" convert m.npz x.npy --lora . -o out.npz
}

@test "a table that is only a header has no rows" {
    printf ',0\n' >empty.txt
    prints 0 info empty.txt --field shape
    gives '[]' convert empty.txt
}
