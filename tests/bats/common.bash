bats_require_minimum_version 1.5.0

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    tnsr create arange 6 --shape 2,3 -o x.npy
}

# refused STATUS TEXT WORD...: tnsr exits so, says the text, and writes nothing.
refused() {
    local want=$1 text=$2
    shift 2
    run --separate-stderr tnsr "$@"
    # shellcheck disable=SC2154 # bats sets these
    [[ $status == "$want" && -z $output && $stderr == "tnsr: "* && $stderr == *"$text"* ]] ||
        { echo "exit $status: $stderr" && return 1; }
    [ ! -e out.npy ]
}

# Runs a command with a terminal for its output, and prints what that got.
on_terminal() {
    script -qec "$1" /dev/null </dev/null | tr -d '\r'
}
