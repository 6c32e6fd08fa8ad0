#!/usr/bin/env bats
# make deps, against stand-ins for a distribution that has nothing installed and lacks the plugins.

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    mkdir bin
    stand_in dpkg-query 'exit 1'
    stand_in sudo 'exec "$@"'
    stand_in apt-get 'echo "$@" >>asked'
    # shellcheck disable=SC2016 # the stand-in expands it
    stand_in apt-cache 'case $2 in hdf5-filter*) echo "Candidate: (none)" ;; *) echo "Candidate: 1" ;; esac'
}

stand_in() {
    printf '#!/bin/sh\n%s\n' "$2" >"bin/$1"
    chmod +x "bin/$1"
}

@test "an optional package that the distribution lacks is skipped with a word" {
    PATH=$PWD/bin:$PATH run "$BATS_TEST_DIRNAME/../../scripts/install-deps" build run
    [ "$status" = 0 ]
    [[ $output == *'Skipping hdf5-filter-plugin,'* ]]
    [[ $(<asked) == *install*libhdf5-dev*libopenblas0* && $(<asked) != *hdf5-filter* ]]
}
