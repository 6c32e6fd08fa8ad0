#!/usr/bin/env bats
# tnsr-concat(1).

load common

@test "along an axis, or a new one" {
    gives '[0.0, 3.0, 1.0, 4.0]' concat 'x.npy[:,0]' 'x.npy[:,1]'
    gives '[[2.0, 0.0], [5.0, 3.0]]' concat 'x.npy[:,2:]' 'x.npy[:,:1]' --axis -1
    gives '[[0.0, 1.0], [3.0, 4.0]]' concat 'x.npy[:,0]' 'x.npy[:,1]' --stack --axis 1
}

@test "parts that do not fit" {
    tnsr create ones --shape 1,3 --dtype u8 -o u.npy
    refused 2 "--dtype" concat x.npy u.npy
    refused 2 "cannot join" concat x.npy u.npy --axis 1 --dtype f32
    refused 2 "axis 2 is out of range" concat x.npy x.npy --axis 2
    refused 2 "no axis is named 'time'" concat x.npy x.npy --axis time
    gives '[[0.0, 1.0, 2.0], [1.0, 1.0, 1.0]]' concat 'x.npy[:1]' u.npy --dtype f16
}

@test "--virtual follows its sources" {
    tnsr convert x.npy -o a.h5
    tnsr concat a.h5 a.h5 --virtual -o all.h5
    tnsr run-op negative x.npy -o a.h5
    gives -30.0 run-op sum all.h5
    refused 2 "only whole datasets" concat x.npy x.npy --virtual -o v.h5
}

@test "--virtual makes nothing that could not be read" {
    tnsr create ones --shape 1 -o 0.h5
    for level in {0..15}; do
        tnsr concat "$level.h5" --virtual -o $((level + 1)).h5
    done
    gives '[1.0]' convert 16.h5
    refused 3 "nest deeper than 16" concat 16.h5 --virtual -o 17.h5
    refused 3 cycle concat 2.h5 --virtual -o ./0.h5
}
