# Copies libraries, and their licences, into the folder $tree.
# shellcheck shell=bash disable=SC2154 # the script that reads this sets $tree
glibc='^(lib(c|m|dl|rt|pthread|resolv|util)|ld-linux.*)\.so'

fail() {
    echo "$0: $*" >&2
    exit 1
}

# add_licence PACKAGE FILE...
add_licence() {
    mkdir -p "$tree/share/licenses/$1"
    cp -RL "${@:2}" "$tree/share/licenses/$1/"
}

# The record of a conda package names the folder that it was unpacked into, which has its licences.
add_conda_licence() {
    local unpacked
    unpacked=$(sed -n 's/.*"extracted_package_dir": "\(.*\)".*/\1/p' "$1")
    mapfile -t texts < <(find "$unpacked"/{info,share}/licenses -mindepth 1 -maxdepth 1 2>/dev/null)
    [ ${#texts[@]} -gt 0 ] || fail "no licence in $unpacked"
    add_licence "$(basename "$1" .json)" "${texts[@]}"
}

# add_library PREFIX NAME FOLDER: with all that it needs.
add_library() {
    local record needed
    if [[ $2 =~ $glibc ]] || [ -e "$3/$2" ]; then return; fi
    install -D -m 644 "$1/lib/$2" "$3/$2"
    if record=$(grep -lF "\"lib/$2\"" "$1"/conda-meta/*.json); then
        # The package of FreeType's library leaves the licence to that of its headers.
        [[ $2 != libfreetype.* ]] || record=$(compgen -G "$1/conda-meta/freetype-*.json")
        add_conda_licence "$record"
    else
        add_licence "${2%%.*}" "/usr/share/doc/${2/.so./}/copyright"
    fi
    for needed in $(patchelf --print-needed "$3/$2"); do add_library "$1" "$needed" "$3"; done
}
