#!/usr/bin/env bats
# How an input is named and found, and the options of all commands that read.

load common

@test "bad files exit 3" {
    head -c 140 x.npy >short.npy
    echo hello >foreign.npy
    refused 3 "absent.npy: No such file" convert absent.npy -o out.npy
    refused 3 "short.npy: truncated" convert short.npy -o out.npy
    refused 3 "foreign.npy: not an .npy" convert foreign.npy -o out.npy
    refused 3 "no/out.npy: No such file" convert x.npy -o no/out.npy
}

@test "a real name may have the characters of a ref" {
    for name in a:b.npy a@b.npy 'a[0].npy' x=y.npy UPPER.NPY; do
        tnsr create arange 3 -o "$name"
        gives '[1.0, 2.0]' convert "${name}[1:]"
    done
}

@test "text is a file, else a number or NAME=, else a folder; ./ makes it a path" {
    mkdir 2 lr=0.1
    tnsr create full 7 --shape 1 | tee 2/x.npy lr=0.1/x.npy >./3
    gives 3 run-op add 2 1
    gives '[8.0]' run-op add 3 1
    gives '[8.0]' run-op add ./2 1
    gives 0.1 run-op -e lr lr=0.1
    gives '[7.0]' run-op -e x x=./lr=0.1/
    gives '[7.0]' run-op abs "$PWD/lr=0.1/"
    refused 2 "write ./lr=0.1/" convert lr=0.1/ -o out.npy
}

@test "text that begins as a URL is one" {
    mkdir -p s3:/bucket
    cp x.npy s3:/bucket
    prints 2,3 info ./s3://bucket/x.npy --field shape
    AWS_ENDPOINT_URL=nonsense run ! tnsr info s3://bucket/x.npy
    [[ $output == *AWS_ENDPOINT_URL* ]]
}

@test "a long signature beats a SPEC, a short one needs the extension, and --from raw beats all" {
    tnsr convert x.npy --dtype u8 -o m.tif
    cp m.tif m.bin
    cp x.npy x.bin
    refused 2 "own dtype" info x.bin@u8
    refused 2 "own dtype" info m.tif@u8
    prints "$(stat -c %s m.bin)" info m.bin@u8 --field shape
    prints 2,3 info m.bin --field shape
    prints "$(stat -c %s x.npy)" info x.npy@u8 --from raw --field shape
    printf '\37\213ab' | tee z.gz >z.bin
    refused 3 "not compressed as its name says" info z.gz@u8
    gives '[31, 139, 97, 98]' convert z.bin@u8
}

@test "--from names the format of a file without a signature" {
    echo 1,2 >table.dat
    gives '[[1, 2]]' convert table.dat --from csv
    gives '[[0.0, 1.0, 2.0]]' convert 'x.npy[:1]' --from csv
    refused 2 "'pdf' is not one of" convert x.npy --from pdf
}

@test "a pattern joins its files in natural order, or stacks them" {
    for i in 1 2 10; do tnsr create full $i --shape 1 --dtype u8 -o part$i.npy; done
    gives '[1, 2, 10]' convert 'part*.npy'
    gives '[[1], [2]]' convert 'part?.npy' --stack-files
    refused 3 "no file matches" convert 'none*.npy'
}

@test "--cf raw gives the stored values" {
    tnsr create values '[1, 2]' --dtype i16 -o p.zarr
    jq '.attributes.scale_factor = 0.5' p.zarr/zarr.json >edited
    mv edited p.zarr/zarr.json
    gives '[0.5, 1.0]' convert p.zarr
    gives '[1, 2]' convert p.zarr --cf raw
    tnsr convert p.zarr --cf decode -o d.zarr
    gives '[0.5, 1.0]' convert d.zarr --cf raw
    refused 2 "not one of decode, raw" convert x.npy --cf maybe
}

@test "a source outside the file's folder needs --follow-external" {
    mkdir inner
    tnsr convert x.npy -o a.h5
    tnsr concat a.h5 --virtual -o inner/all.h5
    refused 3 "--follow-external" show inner/all.h5
    gives 15.0 run-op sum inner/all.h5 --follow-external
}

@test "a header must have a name and a value" {
    refused 2 "--header" info http://127.0.0.1:1/x.npy --header nonsense
}

@test "threads and memory change no byte" {
    tnsr create normal --shape 300,200 -o big.npy
    cmp <(tnsr run-op -e 'exp(x.T)' x=big.npy --threads 1) <(tnsr run-op -e 'exp(x.T)' x=big.npy --threads 3 --mem 64K)
}

@test "a locked file is waited for as long as --lock-timeout says" {
    tnsr convert x.npy -o m.h5
    run -3 flock m.h5 tnsr info m.h5 --lock-timeout 0.1
    [[ $output == *lock* ]]
    TNSR_LOCK_TIMEOUT=0 run -3 flock m.h5 tnsr info m.h5
    refused 2 "--lock-timeout: '-1'" info m.h5 --lock-timeout -1
}

@test "data that an image's header does not count is refused, from a file or a stream" {
    for name in x.nii x.mrc; do
        tnsr convert x.npy -o "$name"
        head -c 12 x.npy >>"$name"
        refused 3 "12 bytes follow the image" convert "$name" -o out.npy
        refused 3 "bytes follow the image" convert - -o out.npy < <(cat "$name")
        gzip -k "$name"
        refused 3 "bytes follow the image" convert "$name.gz" -o out.npy
        head -c -12 "$name" | tnsr diff - x.npy
    done
}
