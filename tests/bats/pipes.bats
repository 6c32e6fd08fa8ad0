#!/usr/bin/env bats
# Pipes, FIFOs and signals.

load common

@test "pipes and process substitution work for every format" {
    for format in npy npz h5 safetensors csv tsv txt json png; do
        tnsr diff --from $format <(tnsr convert x.npy --dtype u8 --to $format) x.npy
    done
}

@test "a FIFO stays one" {
    mkfifo fifo.h5
    tnsr convert x.npy -o fifo.h5 &
    tnsr diff fifo.h5 x.npy
    wait $!
    [ -p fifo.h5 ]
}

@test "a pipe that ends early is an error, even past the slice" {
    tnsr create ones --shape 100000 | head -c -4 >short
    refused 3 truncated convert '-[:5]' -o out.npy < <(cat short)
    refused 3 truncated info - < <(cat short)
    refused 3 truncated run-op sum - -o out.npy < <(cat short)
}

@test "a failed check fails the reader too" {
    tnsr run-op log x.npy --check finite 2>/dev/null | tnsr convert - -o out.npy 2>/dev/null || statuses=${PIPESTATUS[*]}
    [[ $statuses == '1 3' && ! -e out.npy ]]
}

@test "a reader that leaves ends the writer silently, by SIGPIPE" {
    env --default-signal=PIPE tnsr create zeros --shape 1000000000 2>told | head -c 9 >/dev/null
    [[ ${PIPESTATUS[0]} == 141 && ! -s told ]]
}

@test "a signal leaves the old output, and nothing beside it" {
    tnsr create ones --shape 900000 -o big.npy
    mkfifo fifo
    mkdir out
    cp x.npy out/old.npy
    for signal in INT TERM HUP; do
        for output in out/old.npy out/new.h5:x out/new.zarr out/folder/; do
            env --default-signal tnsr convert fifo --mem 64K -o $output &
            # A pipe holds 1 MiB at most, so tnsr is writing by the time that it has taken two.
            { head -c 2500000 big.npy && kill -$signal $! && { wait $! || status=$?; }; } >fifo
            [[ $status == $((128 + $(kill -l $signal))) && $(ls -A out) == old.npy ]]
            cmp x.npy out/old.npy
        done
    done
}
