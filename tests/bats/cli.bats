#!/usr/bin/env bats

load common

@test "help and version" {
    [[ $(tnsr --version) =~ ^tnsr\ [0-9]+\.[0-9]+\.[0-9]+$ ]]
    for command in create info show reshape run-op convert concat diff devices; do
        [[ $(tnsr help) == *"  $command "* ]]
        [ "$(tnsr help $command)" = "$(tnsr $command --help)" ]
    done
    run -2 tnsr
}

@test "options stand anywhere, in either form" {
    tnsr --dtype=u8 convert -o=a.npy x.npy
    tnsr convert --output b.npy --dtype uint8 -- x.npy
    cmp a.npy b.npy
}

@test "misspellings get the nearest word" {
    refused 2 "did you mean 'convert'" covnert x.npy
    refused 2 "did you mean '--dtype'" convert x.npy --dtpye f16 -o out.npy
    refused 2 "did you mean 'float32'" convert x.npy --dtype flaot32 -o out.npy
    refused 2 "did you mean 'softmax'" run-op sofmax x.npy -o out.npy
    refused 2 "did you mean 'uniform'" create unifrom --shape 2 -o out.npy
    refused 2 "tnsr convert x.npy -o b.h5" convert x.npy b.h5
}

@test "mistakes in the command exit 2" {
    refused 2 "needs a value" convert x.npy --dtype
    refused 2 "NumPy's '<i4' is 'i32'" convert x.npy --dtype '<i4' -o out.npy
    refused 2 "--threads" convert x.npy --threads 0 -o out.npy
    refused 2 "--mem" convert x.npy --mem lots -o out.npy
    refused 2 "extension" convert x.npy -o out.xyz
    refused 2 "do not broadcast" run-op add x.npy 'x.npy[:,0]' -o out.npy
    refused 2 "inner extents are 3 and 2" run-op matmul x.npy x.npy -o out.npy
    refused 2 "out of range" convert 'x.npy[2]' -o out.npy
    refused 2 "overflows" create zeros --shape 4294967296,4294967296 -o out.npy
    refused 2 "missing" diff x.npy
}

@test "an expression error points at the spot" {
    refused 2 $'\n  x + sqr(x)\n      ^\n  did you mean \'sqrt\'?' run-op -e 'x + sqr(x)' x=x.npy
    refused 2 $'\n  (x * 2\n        ^' run-op -e '(x * 2' x=x.npy
    refused 2 "did you mean 'weights'" run-op -e 'wieghts' weights=x.npy
}

@test "bad files exit 3" {
    head -c 140 x.npy >short.npy
    echo hello >foreign.npy
    refused 3 "absent.npy: No such file" convert absent.npy -o out.npy
    refused 3 "short.npy: truncated" convert short.npy -o out.npy
    refused 3 "foreign.npy: not an .npy" convert foreign.npy -o out.npy
    refused 3 "no/out.npy: No such file" convert x.npy -o no/out.npy
}

@test "pipes and process substitution work for every format" {
    for format in npy npz h5 safetensors csv tsv txt json png; do
        tnsr diff --from $format <(tnsr convert x.npy --dtype u8 --to $format) x.npy
    done
}

@test "info prints fields and checks expectations" {
    [ "$(tnsr info x.npy --field shape)" = 2,3 ]
    [ "$(tnsr info 'x.npy[0]' x.npy --field nbytes | xargs)" = "12 24" ]
    [ "$(tnsr info x.npy --json | jq -c '.tensors[0] | [.name, .byte_strides]')" = "[null,[12,4]]" ]
    tnsr info x.npy --expect '*x3xf32'
    refused 1 "but it is f32 [2,3]" info x.npy --expect '*x4xf32'
    refused 1 "expected f16" info x.npy --expect f16
}

@test "devices lists the CPU first" {
    tnsr devices --json | jq -e '.devices[0] | .id == "cpu" and .threads >= 1 and .isa and .blas'
    [ "$(taskset -c 0 tnsr devices --json | jq '.devices[0].threads')" = 1 ]
    TNSR_ISA=none refused 4 TNSR_ISA info x.npy
}

@test "--explain runs nothing" {
    run -0 tnsr run-op -e 'x / 0' x=x.npy --check finite --explain -o out.npy
    [[ $output == *"device: cpu"*"passes: 1"*"tiles 1"*"memory: "* && ! -e out.npy ]]
}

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

@test "bash completes commands, options, values and names in a container" {
    # shellcheck source=completions/tnsr.bash
    source "$BATS_TEST_DIRNAME/../../completions/tnsr.bash"
    completes() {
        COMP_LINE=$1 COMP_POINT=${#1} _tnsr || true
        [ "${COMPREPLY[*]}" = "$2" ]
    }
    tnsr convert weights=x.npy 'a b=x.npy' -o m.h5
    completes 'tnsr con' 'convert concat'
    tnsr convert m.h5 -o folder/
    completes 'tnsr show folder/:w' weights
    printf 'day,temp\nMonday,3\n' >log.csv
    completes 'tnsr show log.csv:t' temp
    completes 'tnsr convert x.npy --to z' 'zarr zarr2'
    completes 'tnsr info --sort nb' nbytes
    completes 'tnsr diff --r' '--rtol --rename'
    completes 'tnsr convert x.npy --dtype bf' bf16
    completes 'tnsr run-op -e w w=m.h5:/w' /weights
    completes 'tnsr show m.h5:' '/a\ b /weights'
}

@test "zsh completes them too, and files after NAME=" {
    install -D "$BATS_TEST_DIRNAME/../../completions/_tnsr" share/zsh/site-functions/_tnsr
    install -D "$BATS_TEST_DIRNAME/../../completions/tnsr.bash" share/bash-completion/completions/tnsr
    tnsr convert weights=x.npy 'a b=x.npy' -o m.h5
    run zsh -f "$BATS_TEST_DIRNAME/complete.zsh" share/zsh/site-functions 'tnsr conv' 'tnsr diff --rt' \
        'tnsr convert x.npy --dtype bf' 'tnsr run-op softm' 'tnsr show m.h5:/w' 'tnsr show m.h5:/a' \
        'tnsr run-op -e w w=m.h5:/w' 'tnsr run-op -e w w=x.n' 'tnsr info x.n'
    diff <(echo "$output") - <<'END'
tnsr convert
tnsr diff --rtol
tnsr convert x.npy --dtype bf16
tnsr run-op softmax
tnsr show m.h5:/weights
tnsr show m.h5:/a\ b
tnsr run-op -e w w=m.h5:/weights
tnsr run-op -e w w=x.npy
tnsr info x.npy
END
}
