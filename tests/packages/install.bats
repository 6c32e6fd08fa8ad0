#!/usr/bin/env bats
# Each way of getting tnsr gives a program that runs the main job outside the checkout.

setup() {
    root=$(cd "$BATS_TEST_DIRNAME/../.." && pwd)
    cd "$BATS_TEST_TMPDIR" || return
    unset MAKEFLAGS MAKELEVEL
}

# works_from PREFIX
works_from() {
    local library program
    PATH=$1/bin:/usr/bin:/bin "$root/tests/systems/with_server.py" "$root/tests/systems/main-job"
    library=$(dirname "$(find "$1" -name libtnsr.so.0)")
    for program in list quantise; do
        # shellcheck disable=SC2046 # the flags are separate words
        cc -std=c11 -Wall -Wpedantic -Werror "$1/share/doc/tnsr/$program.c" -o $program -Wl,-rpath,"$library" \
            $(PKG_CONFIG_PATH=$library/pkgconfig pkg-config --define-variable=prefix="$1" --cflags --libs tnsr)
    done
    "$1/bin/tnsr" create values '[[127, 0.25], [-254, 2]]' -o w.npy
    [ "$(./quantise w.npy q.npz)" = "off by at most 0.25" ]
    [ "$(./list q.npz)" = $'weight: i8 2 2\nscale: f32 2 1' ]
    [ "$(./list "$root/tests/samples/last.ckpt")" = $'state_dict/net.weight: f32 2 32\n/: a group\n  epoch = 3' ]
    compgen -G "$1/share/man/man1/tnsr.1*"
}

@test "from the .deb" {
    deb=("$TNSR_BUILD"/tnsr_*.deb)
    dpkg-deb --extract "${deb[0]}" unpacked
    works_from "$PWD/unpacked/usr"
    [[ $(dpkg-deb --field "${deb[0]}" Depends) == *libsleef*libzip* ]]
    apt-get install --simulate "${deb[0]}"
}

@test "from the tarball, and uninstalled again" {
    tar xf "$TNSR_BUILD"/tnsr-*.[0-9].tar.gz
    make -s -C tnsr-*/ install PREFIX=/opt/tnsr DESTDIR="$PWD/staged" STATIC=0 CFLAGS=-O0 KERNEL_FLAGS=
    works_from "$PWD/staged/opt/tnsr"
    make -s -C tnsr-*/ uninstall PREFIX=/opt/tnsr DESTDIR="$PWD/staged"
    [ -z "$(find staged -not -type d)" ]
}

@test "from a clone" {
    git clone --quiet "file://$root" clone
    make -s -C clone install PREFIX="$PWD/prefix" CFLAGS=-O0 KERNEL_FLAGS=
    rm -rf clone
    works_from "$PWD/prefix"
}
