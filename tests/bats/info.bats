#!/usr/bin/env bats
# tnsr-info(1).

load common

@test "info prints fields and checks expectations" {
    [ "$(tnsr info x.npy --field shape)" = 2,3 ]
    [ "$(tnsr info 'x.npy[0]' x.npy --field nbytes | xargs)" = "12 24" ]
    [ "$(tnsr info x.npy --json | jq -c '.tensors[0] | [.name, .byte_strides]')" = "[null,[12,4]]" ]
    tnsr info x.npy --expect '*x3xf32'
    refused 1 "but it is f32 [2,3]" info x.npy --expect '*x4xf32'
    refused 1 "expected f16" info x.npy --expect f16
}

@test "--json has the schema" {
    tnsr convert x=x.npy -o a.h5
    diff <(tnsr info a.h5 --stats --json | jq -S .) <(jq -S . <<<'{"schema": 1, "tensors": [{
        "file": "a.h5", "name": "/x", "format": "h5", "dtype": "f32", "shape": [2, 3], "size": 6,
        "nbytes": 24, "layout": "nd", "strides": [3, 1], "byte_strides": [12, 4], "aliases": [],
        "chunks": null, "filters": [], "attrs": {}, "stats": {
            "min": 0, "max": 5, "mean": 2.5, "std": 1.707825127659933, "nan": 0, "inf": 0, "zeros": 1}}],
        "total": {"tensors": 1, "size": 6, "nbytes": 24}}')
}

@test "several fields are separated by tabs" {
    tnsr convert w=x.npy -o m.npz
    prints $'w\t2,3' info m.npz --field name --field shape
    prints $'w\t2,3' info m.npz --field name,shape
    refused 2 "not one of shape, dtype" info x.npy --field colour
}

@test "--table has totals, and --sort orders it" {
    tnsr run-op -e '{"b10": [1], "b2": [0, 0, 0], "c": [9, 0]}' -o m.npz
    [[ $(tnsr info m.npz --table | tail -n 1 | xargs) == 'total: 3 tensors 6 48 B' ]]
    prints $'b2\nb10\nc' info m.npz --sort name --field name
    prints $'b2\nc\nb10' info m.npz --sort size --field name
    prints $'c\nb10\nb2' info m.npz --sort max --stats --field name
    refused 2 "give --stats too" info m.npz --sort max
}

@test "--hash is the same in any format, and differs with the dtype" {
    tnsr convert x=x.npy -o x.h5 --compress zstd
    hash=$(tnsr info x.npy --field hash)
    [[ $hash =~ ^[0-9a-f]{32}$ && $(tnsr info x.h5 --hash --table) == *"$hash"* && $(tnsr info - --hash <x.npy) == *"hash     $hash" ]]
    [[ $(tnsr convert x.npy --dtype f64 | tnsr info - --hash --json | jq -r '.tensors[0].hash') != "$hash" ]]
}

@test "--check finite names each tensor at fault" {
    tnsr run-op -e '{"a": [nan], "b": [1], "c": [inf, 1.5]}' -o m.npz
    refused 1 $'m.npz:a: it has 1 NaN and 0 infinite values\ntnsr: m.npz:c: ' info m.npz --check finite
    quietly info m.npz --check finite --include b
}
