#!/usr/bin/env bats
# Each way of getting tnsr gives a program that runs the main job outside the checkout.

setup() {
    root=$(cd "$BATS_TEST_DIRNAME/../.." && pwd)
    cd "$BATS_TEST_TMPDIR" || return
    unset MAKEFLAGS MAKELEVEL
}

# works_from PREFIX
works_from() {
    local tnsr=$1/bin/tnsr library
    "$tnsr" create values '[[1, -2], [3, 4]]' -o x.npy
    "$tnsr" convert w=x.npy b='x.npy[0]' -o model.h5
    for device in cpu vulkan; do
        "$tnsr" run-op -e 'relu(x @ w + b)' x=x.npy w=model.h5:/w b=model.h5:/b -o out.h5:/y --device $device
        [ "$("$tnsr" convert out.h5:/y --to csv | xargs)" = "0.0,0.0 16.0,8.0" ]
    done
    library=$(dirname "$(find "$1" -name libtnsr.so.0)")
    echo '#include <tnsr.h>
        int main(void) { tnsr_tensor *t; return tnsr_load(&t, "out.h5", 0, 0) || tnsr_tensor_count(t) != 4; }' >use.c
    # shellcheck disable=SC2046 # the flags are separate words
    cc use.c $(PKG_CONFIG_PATH=$library/pkgconfig pkg-config --define-variable=prefix="$1" --cflags --libs tnsr) -o use
    LD_LIBRARY_PATH=$library ./use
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
