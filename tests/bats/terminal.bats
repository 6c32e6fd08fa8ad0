#!/usr/bin/env bats
# What only a terminal gets, and what goes to standard error.

load common

@test "a terminal gets values, and colour unless NO_COLOR is set" {
    [ "$(on_terminal 'tnsr run-op add x.npy 1')" = $'[[1. 2. 3.]\n [4. 5. 6.]]' ]
    [[ $(TERM=xterm NO_COLOR='' on_terminal 'tnsr show x.npy --heatmap') == *$'\e[38;'* ]]
    [[ $(TERM=xterm NO_COLOR=1 on_terminal 'tnsr show x.npy --heatmap') != *$'\e'* ]]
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
