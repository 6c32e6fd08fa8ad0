#!/usr/bin/env bats
# The completions for bash and zsh.

load common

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
    completes 'tnsr run-op softm' softmax
    completes 'tnsr run-op -e softm' softmax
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
