#!/usr/bin/env bats
# What only a terminal gets, and what goes to standard error.

load common

@test "a terminal gets values, and colour unless NO_COLOR is set" {
    [ "$(on_terminal 'tnsr run-op add x.npy 1')" = $'[[1. 2. 3.]\n [4. 5. 6.]]' ]
    [[ $(TERM=xterm NO_COLOR='' on_terminal 'tnsr show x.npy --heatmap') == *$'\e[38;'* ]]
    [[ $(TERM=xterm NO_COLOR=1 on_terminal 'tnsr show x.npy --heatmap') != *$'\e'* ]]
}

@test "a terminal gets an overview of a container, and -v or a pipe the detail" {
    for layer in 0 1 2; do tnsr convert x.npy --attr units=K -o "m.h5:layers.$layer.up"; done
    run -0 on_terminal 'tnsr info m.h5'
    [[ ${lines[0]} == *'3 tensors'* && $output == *'layers.[0-2].up  f32  [2,3]'*K* && $output != *strides* ]]
    [ "$(on_terminal 'tnsr info m.h5 -v')" = "$(tnsr info m.h5)" ]
    [[ $(tnsr info m.h5) == *layers.1.up*strides* ]]
}

@test "an overview folds only tensors that are alike, and fits the screen" {
    tnsr convert l.0=x.npy l.1=x.npy 'l.2=x.npy[0]' l.4=x.npy -o m.npz
    [[ $(on_terminal 'tnsr info m.npz') == *'l.[0-1,4] '*'l.2 '* ]]
    tnsr run-op -e "{$(for n in $(seq 99); do printf '"t%s": ones(%s),' "$n" "$n"; done)}" -o many.npz
    [ "$(on_terminal 'stty rows 24; tnsr info many.npz' | wc -l)" -lt 24 ]
}

@test "progress shows for slow work on a terminal, or when asked" {
    tnsr create ones --shape 900000 -o big.npy
    slow='{ head -c 999 big.npy; sleep 1.5; tail -c +1000 big.npy; } | tnsr convert - -o y.npy'
    [[ $(on_terminal "$slow") == *"MiB/s"*" left"* ]]
    [ -z "$(on_terminal "$slow --no-progress")" ]
    [[ $(tnsr convert x.npy -o y.npy --progress 2>&1) == *"100%"* ]]
}

@test "a terminal gets each name with its values" {
    tnsr run-op -e '{"a": [1, 2], "b": 3}' -o m.npz
    for words in 'convert m.npz' 'run-op --each -e x x=m.npz' "run-op -e '{\"a\": [1, 2], \"b\": 3}'"; do
        [ "$(on_terminal "tnsr $words" | xargs)" = 'a: [1 2] b: 3' ]
    done
}

@test "--no-progress wins over an earlier --progress" {
    quietly convert x.npy -o y.npy --progress --no-progress
}

@test "--verbose tells standard error, and leaves the data alone" {
    tnsr convert x.npy --verbose 2>told | cmp - x.npy
    grep -q '^tnsr: pass 1: loop \[2,3\]' told
}
