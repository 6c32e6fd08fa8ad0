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

@test "a plot fits its size, and has its title and a legend" {
    run -0 tnsr show x.npy --plot --size 40x14 --title 'Größe <1>'
    [[ ${#lines[@]} -le 14 && ${lines[0]} == *'Größe <1>'* && $output == *'column 0'*'column 2'* ]]
    [ "$(LC_ALL=C.UTF-8 wc -L <<<"$output")" -le 40 ]
}

@test "--x gives the positions, and --log the scale" {
    tnsr create values '[1, 100, 10000]' -o y.npy
    tnsr create values '[700, 800, 900]' -o at.npy
    run -0 tnsr show y.npy --plot --x at.npy --log
    [[ $output == *'1000 ┤'*' 10 ┤'*700*800*900* ]]
    refused 3 "but y.npy has 3 points" show y.npy --plot --x x.npy
}

@test "--output draws a figure of the size that is asked for" {
    quietly show x.npy --heatmap --size 400x300 --output map.png
    prints 300,400,3 info map.png --field shape
    quietly show x.npy x.npy --hist -o both.svg
    grep -q '<svg' both.svg
    refused 3 "would destroy its own input" show 'map.png[..., 0]' --heatmap -o map.png
    refused 2 "ends in .png or .svg" show x.npy --plot -o out.pdf
    refused 2 "from 240x160" show x.npy --plot --size 80x24 -o out.png
}

@test "a plot of too many lines points to the heat map" {
    tnsr create ones --shape 30,30 -o square.npy
    refused 2 "draw a matrix with --heatmap" show square.npy --plot
}

@test "options that do not go together" {
    refused 2 "tnsr convert x.npy -o out.png" show x.npy -o out.png
    refused 2 "--x with --plot" show x.npy --hist --x x.npy
    refused 2 "just one of" show x.npy --hist --heatmap
    refused 2 "--bins goes with --hist" show x.npy --bins 3
    refused 2 "from 1 to 10000" show x.npy --hist --bins 0
    refused 2 "does not rise" show x.npy --heatmap --range 4,0
}

@test "of several tensors, one must be named" {
    tnsr convert a=x.npy b=x.npy -o m.h5
    refused 2 "it holds /a, /b" show m.h5
}
