#!/usr/bin/env bats
# tnsr-reshape(1).
# shellcheck disable=SC2154 # run sets stderr

load common

@test "each option" {
    gives '[[0.0, 3.0], [1.0, 4.0], [2.0, 5.0]]' reshape x.npy --transpose
    gives '[[0.0, 3.0], [1.0, 4.0], [2.0, 5.0]]' reshape x.npy --permute 1,0
    gives '[0.0, 1.0, 2.0]' reshape 'x.npy[:1]' --squeeze
    gives '[[0.0, 1.0], [2.0, 3.0], [4.0, 5.0]]' reshape x.npy --shape -1,2
    gives '[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 0.0]' reshape x.npy --shape 7 --resize
    tnsr reshape x.npy --relabel hw --axes y,x -o m.h5
    [ "$(tnsr info m.h5 --json | jq -c '.tensors[0] | [.layout, .axes]')" = '["hw",["y","x"]]' ]
}

@test "options apply in their own order, wherever they stand" {
    gives '[0.0, 3.0, 1.0, 4.0, 2.0, 5.0]' reshape x.npy --shape 6 --transpose
}

@test "a blocked layout goes back with its count of channels" {
    tnsr reshape x.npy --layout nc:nc4 -o blocked.npy
    prints 1,2,4 info blocked.npy --field shape
    tnsr reshape blocked.npy --layout nc4:nc --channels 3 | cmp - x.npy
}

@test "mistakes" {
    refused 2 "repeats axis 0" reshape x.npy --permute 0,0
    refused 2 "not both" reshape x.npy --permute 1,0 --transpose
    refused 2 "only one extent can be -1" reshape x.npy --shape -1,-1
    [[ $stderr != *--resize* ]]
    refused 2 "--resize cuts" reshape x.npy --shape 7
    refused 2 "--resize needs --shape" reshape x.npy --resize
    refused 2 "needs rank 4" reshape x.npy --relabel nchw
    refused 2 "stands twice" reshape x.npy --axes a,a
    refused 2 "'xy' is not one of" reshape x.npy --layout hw:xy
}

@test "the hints for resizing a photograph can be followed" {
    tnsr create full 7 --shape 8,8,3 --dtype u8 -o photo.png
    tnsr create full 7 --shape 4,6,3 -o want.npy
    for shape in 4,6,3 4,6; do
        refused 2 resample reshape photo.png --shape $shape -o out.npy
        hint=${stderr%\'*}
        tnsr run-op -e "${hint##*\'}" x=photo.png | cmp - want.npy
    done
    refused 2 colours run-op -e 'resample(x, [4, 6])' x=photo.png
    tnsr run-op -e "resample(x, [4, 6], ${stderr##*: })" x=photo.png | cmp - want.npy
}
