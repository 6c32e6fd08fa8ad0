#!/usr/bin/env bats
# tnsr-create(1).

load common

@test "each kind" {
    gives '[0.0, 0.0]' create zeros --shape 2
    gives 'true' create ones --shape '' --dtype bool
    gives '[[1, 2], [1, 2]]' create full '[1, 2]' --shape 2x2 --dtype u8
    gives '[5, 3, 1]' create arange 5 0 -2 --dtype i8
    gives '[0.0, 0.5, 1.0]' create linspace 0 1 3
    gives '[[1.0, 0.0]]' create eye 1 2
    gives '[2.0]' create uniform 2 2 --shape 1
    gives '[3.0]' create normal 3 0 --shape 1
    gives '[7, 7]' create randint 7 8 --shape 2
    gives '[[1.0], [2.0]]' create values '[1, 2]' --shape -1,1
}

@test "arguments that do not fit the kind" {
    refused 2 "--shape is needed" create zeros
    refused 2 "the form is: create arange [START] STOP [STEP]" create arange
    refused 2 "the form is: create eye N [M]" create eye 1 2 3
    refused 2 "the step cannot be 0" create arange 0 5 0
    refused 2 "LO below HI" create randint 5 5 --shape 2
    refused 2 "LO must not be above HI" create uniform 2 1 --shape 2
    refused 2 "SD cannot be negative" create normal 0 -1 --shape 2
    refused 2 "ragged" create values '[[1], [2, 3]]'
    refused 2 "6 elements do not fit shape [4,2]" create arange 6 --shape 4,2
    refused 2 "--shape: '2,a'" create zeros --shape 2,a
    refused 3 "--dtype i64" create full 16777217 --shape 1 -o out.npy
}

@test "the seed is 0 unless given" {
    tnsr create normal --shape 9 -o a.npy
    tnsr create normal --shape 9 --seed 0 | cmp - a.npy
    run -1 tnsr diff a.npy <(tnsr create normal --shape 9 --seed 1)
    refused 2 "--seed: 'x'" create normal --shape 2 --seed x
}
