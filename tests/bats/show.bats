#!/usr/bin/env bats
# tnsr-show(1).

load common

@test "the middle is left out, unless --all is given" {
    tnsr create arange 2000 --dtype i16 -o long.npy
    prints '[   0    1    2 ... 1997 1998 1999]' show long.npy
    [ "$(tnsr show long.npy --all | tr -d '[]' | wc -w)" = 2000 ]
}

@test "a histogram has its bins, and counts what is outside its range" {
    run -0 tnsr show x.npy --hist --bins 2 --range 0,4
    [[ ${lines[0]} == '0 .. 2  2 '* && ${lines[1]} == '2 .. 4  3 '* && ${lines[2]} == *'1 outside'* ]]
}

@test "a heat map ends with its range" {
    [[ $(tnsr show x.npy --heatmap | tail -n 1) == '0 .'*'@ 5' ]]
    [[ $(tnsr show x.npy --heatmap --range 1,3 | tail -n 1) == '1 .'*'@ 3' ]]
}

@test "options that do not go together" {
    refused 2 "just one of" show x.npy --hist --heatmap
    refused 2 "--bins goes with --hist" show x.npy --bins 3
    refused 2 "from 1 to 10000" show x.npy --hist --bins 0
    refused 2 "does not rise" show x.npy --heatmap --range 4,0
}

@test "of several tensors, one must be named" {
    tnsr convert a=x.npy b=x.npy -o m.h5
    refused 2 "it holds /a, /b" show m.h5
}
