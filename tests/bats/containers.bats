#!/usr/bin/env bats
# The options that choose and rename the tensors of a container.

load common

setup() {
    common_setup
    tnsr run-op -e '{"a1": [1], "a2": [2.5], "b": [3]}' -o m.npz
}

@test "--include, --exclude and --drop choose" {
    prints $'a1\na2' info m.npz --include 'a*' --field name
    prints a1 info m.npz --include 'a*' --exclude '*@f64' --field name
    prints b info m.npz --drop 'a?' --field name
    refused 2 "it matches no tensor" info m.npz --include z
    warns "it matches no tensor" info m.npz --exclude z
}

@test "--keep-rest copies what was not chosen" {
    gives '{"a1": [1], "a2": [2.5], "b": [-3]}' run-op --each negative m.npz --include b --keep-rest
    gives '{"a2": [2.5], "b": [-3]}' run-op --each negative m.npz --include b --keep-rest --drop a1
}

@test "--rename changes names, and refuses a bad script" {
    prints $'x.1\nx.2\nb' info m.npz --rename 's/a(.)/x.\1/' --field name
    refused 2 "two tensors" convert m.npz --rename 's/[0-9]//' -o out.npz
    refused 2 "two tensors" diff m.npz m.npz --rename 's/[0-9]//'
    refused 2 "not of the form" convert m.npz --rename s/a/b -o out.npz
    refused 2 's/(/b/' convert m.npz --rename 's/(/b/' -o out.npz
    refused 2 "no group" convert m.npz --rename 's/a/\1/' -o out.npz
    refused 2 name convert m.npz --rename 's/a.*//' -o out.npz
}
