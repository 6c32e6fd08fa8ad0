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
}
