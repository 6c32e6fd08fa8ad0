#!/usr/bin/env bats
# tnsr-diff(1).

load common

@test "equal tensors are silent, and others exit 1 with a report" {
    quietly diff x.npy x.npy
    run -1 tnsr diff x.npy 'x.npy[::-1]'
    [[ $output == '6 of 6 elements differ'*'first at [0,0]: got 0.0, want 3.0'* ]]
    run -1 tnsr diff x.npy 'x.npy[0]'
    [ "$output" = 'shapes differ: [2,3] and [3]' ]
}

@test "each tolerance" {
    tnsr run-op mul x.npy 2 -o twice.npy
    tnsr diff twice.npy x.npy --atol 5
    tnsr diff twice.npy x.npy --rtol 1
    tnsr diff twice.npy x.npy --min-cosine 0.999
    run -1 tnsr diff twice.npy x.npy --atol 4.9
    run -1 tnsr diff twice.npy x.npy --rtol 0.9
    tnsr run-op div x.npy x.npy -o nan.npy
    run -1 tnsr diff nan.npy nan.npy
    tnsr diff nan.npy nan.npy --equal-nan
    refused 2 "--atol: '-1'" diff x.npy x.npy --atol -1
    refused 2 "from -1 to 1" diff x.npy x.npy --min-cosine 2
}

@test "containers pair by name" {
    tnsr run-op -e '{"x": [1], "y": [2], "only": [3]}' -o a.npz
    tnsr run-op -e '{"y": [2], "x": [5]}' -o b.npz
    run -1 tnsr diff a.npz b.npz --json
    [ "$(jq -cS '.tensors | map({(.name): .equal}) | add' <<<"$output")" = '{"only":false,"x":false,"y":true}' ]
    run -1 tnsr diff a.npz b.npz --table
    [[ $(xargs <<<"$output") == *'y ok 0'*'x DIFFERS 1'* ]]
    quietly diff a.npz:y b.npz:y
    printf 'PK\5\6%018d' 0 | tr 0 '\0' >none.npz
    refused 3 "no tensors" diff none.npz none.npz
}

@test "attributes count only under --attrs" {
    for step in 1 2; do
        header='{"__metadata__":{"step":"'$step'"},"w":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}}'
        printf "\\$(printf %o ${#header})\\0\\0\\0\\0\\0\\0\\0%s\\1" "$header" >$step.safetensors
    done
    quietly diff 1.safetensors 2.safetensors
    run -1 tnsr diff 1.safetensors 2.safetensors --attrs
    [[ $output == *step* ]]
}
