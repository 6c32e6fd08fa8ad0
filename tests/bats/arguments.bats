#!/usr/bin/env bats
# What all commands share in reading their words.

load common

@test "help and version" {
    [[ $(tnsr --version) =~ ^tnsr\ [0-9]+\.[0-9]+\.[0-9]+$ ]]
    for command in create info show reshape run-op convert concat diff devices; do
        [[ $(tnsr help) == *"  $command "* ]]
        [ "$(tnsr help $command)" = "$(tnsr $command --help)" ]
    done
    run -2 tnsr
}

@test "-h fits a screen and has examples, and --help has groups" {
    for command in $(commands); do
        read -r height width < <(tnsr "$command" -h | wc -lL)
        [[ $height -lt 24 && $width -le 80 && $(tnsr "$command" -h) == *Examples:* ]]
    done
    [ "$(tnsr run-op --help | grep -c '^[A-Z].*:$')" -ge 5 ]
}

@test "a habit gets the line that was meant" {
    tnsr convert a=x.npy b=x.npy -o m1.h5
    cp m1.h5 m2.h5
    refused 2 "write: tnsr info m1.h5" m1.h5
    refused 2 "write: tnsr info m1.h5" ls m1.h5
    refused 2 "write: tnsr info x.npy --stats" stats x.npy
    refused 2 "write: tnsr show x.npy --plot" plot x.npy
    refused 2 "write: tnsr run-op mean x.npy" mean x.npy
    refused 2 "write: tnsr convert x.npy -o out.h5" cp x.npy out.h5
    refused 2 "write: tnsr run-op -e 'a*b' a=x.npy b=x.npy -o out.npy" run-op 'a*b' x.npy x.npy -o out.npy
    refused 2 "write: tnsr run-op -e 'sqrt(v)' v=x.npy" run-op -e 'sqrt(v)' x.npy
    refused 2 "write x ** 2" run-op -e 'x^2' x=x.npy
    refused 2 "end it in a slash: -o folder/" convert m1.h5 -o folder
    refused 2 "tnsr convert 'm*.h5' -o out.h5" concat m1.h5 m2.h5 -o out.h5
    refused 2 "write: --shape 3,2" reshape x.npy 3,2
    refused 2 "did you mean 'f16'" convert x.npy --dtype fp16
    refused 2 "is vulkan" run-op neg x.npy --device gpu
    refused 2 "tnsr create normal" create rand
}

@test "no hint names what is merely spelt alike" {
    for name in sad mad rank rat; do
        refused 2 "unknown function" run-op "$name" x.npy
        [[ $(tnsr run-op "$name" x.npy 2>&1) != *"did you mean"* ]]
    done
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

@test "every option says when its value is missing, or is not wanted" {
    # bats would trace each line of the loop, which takes five times as long.
    trap - DEBUG
    for command in $(commands); do
        while read -r option value; do
            if [ "$value" ]; then
                refused 2 ": it needs a value" "$command" "$option"
            else
                refused 2 ": it takes no value" "$command" "$option=1"
            fi
        done < <(options_of "$command")
    done
}

@test "every option of every command is tried in this suite" {
    trap - DEBUG
    for command in $(commands); do
        while read -r option _; do
            grep -qE -- "$option([^a-z-]|\$)" "$BATS_TEST_DIRNAME"/{"$command",inputs,outputs,containers,terminal}.bats ||
                { echo "$command $option has no test" && return 1; }
        done < <(options_of "$command" | grep -v '^--help')
    done
}

@test "an option of another command is refused" {
    refused 2 "--stats" convert x.npy --stats
    refused 2 "--dtype" info x.npy --dtype f16
    refused 2 "--shard" concat x.npy --shard 0/2
}

@test "a command without its arguments shows its usage" {
    for command in create info show reshape convert concat diff; do
        refused 2 "usage: tnsr $command " $command
    done
    refused 2 "run-op --list" run-op
    refused 2 "unexpected argument 'x.npy'" show x.npy x.npy
}

@test "a negative number is an argument, and -- ends the options" {
    gives '[-2.5, -1.5]' run-op add -2.5 'x.npy[0,:2]'
    cp x.npy ./--odd.npy
    prints 2,3 info --field shape -- --odd.npy
}
