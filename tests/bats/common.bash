bats_require_minimum_version 1.5.0

# bats' `run` sets these.
declare status output stderr

common_setup() {
    cd "$BATS_TEST_TMPDIR" || return
    tnsr create arange 6 --shape 2,3 -o x.npy
}

setup() {
    common_setup
}

# try WORD...: as `run --separate-stderr tnsr`, in a tenth of the time.
try() {
    status=0
    output=$(tnsr "$@" 2>"$BATS_FILE_TMPDIR/stderr") || status=$?
    stderr=$(<"$BATS_FILE_TMPDIR/stderr")
}

explain() {
    printf 'exit %s\n%s\n%s\n' "$status" "$output" "$stderr"
    return 1
}

# refused STATUS TEXT WORD...: tnsr exits so, says the text, and writes nothing.
refused() {
    try "${@:3}"
    [[ $status == "$1" && -z $output && $stderr == "tnsr: "* && $stderr == *"$2"* ]] || explain
    ! compgen -G 'out.*'
}

# prints TEXT WORD...: tnsr succeeds, and prints just that.
prints() {
    try "${@:2}"
    [[ $status == 0 && $output == "$1" && -z $stderr ]] || explain
}

quietly() {
    prints '' "$@"
}

# gives JSON WORD...: the result is that, but for white space.
gives() {
    try "${@:2}" --to json
    [[ $status == 0 && ${output//[[:space:]]/} == "${1// /}" && -z $stderr ]] || explain
}

# warns TEXT WORD...: tnsr succeeds with that warning.
warns() {
    try "${@:2}"
    [[ $status == 0 && $stderr == "tnsr: warning: "*"$1"* ]] || explain
}

# Runs a command with a terminal for its output, and prints what that got.
on_terminal() {
    script -qec "$1" /dev/null </dev/null | tr -d '\r'
}

commands() {
    tnsr help | sed -En 's/^  ([a-z-]+) .*/\1/p'
}

# A line for each option of a command: its long name and, if it takes one, the name of its value.
options_of() {
    tnsr help "$1" | sed -En 's/^  (-., )?(--[a-z-]+( [^ ]+)?).*/\2/p'
}
