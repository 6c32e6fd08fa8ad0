#!/usr/bin/env bats

load common

@test "mpirun's shards join to the single result" {
    tnsr create normal --shape 100,7 -o big.npy
    tnsr run-op softmax big.npy -o single.npy
    mpirun --allow-run-as-root --oversubscribe --host localhost:3 --mca oob_tcp_if_include lo -n 3 \
        tnsr run-op softmax big.npy --shard auto -o 'part-{shard}.h5'
    tnsr concat part-{0,1,2}.h5 --virtual -o joined.h5
    tnsr diff joined.h5 single.npy
}

@test "GNU parallel's shards join to the single result" {
    seq 0 11 | HOME=$PWD parallel tnsr create normal --shape 50,3 --shard {}/12 -o 'part-{shard}.npy'
    [ -e part-07.npy ]
    tnsr concat part-*.npy | tnsr diff - <(tnsr create normal --shape 50,3)
}

@test "a shard reads only its own rows" {
    tnsr create ones --shape 4000,1000 -o big.npy
    ASAN_OPTIONS=detect_leaks=0 strace -f -P big.npy -e trace=pread64 -o calls \
        tnsr run-op -e 'x - mean(x, 1, true)' x=big.npy --shard 3/8 --threads 1 -o 'part-{shard}.npy'
    bytes=$(awk '/pread64/ { sum += $NF } END { print sum }' calls)
    ((bytes >= 2000000 && bytes < 2010000))
}
