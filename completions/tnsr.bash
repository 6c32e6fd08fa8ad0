# Completes tnsr's commands, options, their values, files, and the names inside a container.

# A container's tensors, a table's columns, or the fields of an .npy file.
_tnsr_names() {
    case $1 in
    *.csv | *.tsv | *.txt | *.npy | *.[ct]sv.*) tnsr info "$1" | sed -nE '/^  (columns|fields) /{s/^ +[a-z]+ +//; s/, /\n/g; p}' ;;
    *) tnsr info "$1" --field name ;;
    esac
}

_tnsr_functions() {
    tnsr run-op --list | sed -n 's/^  \([a-z_0-9.]*\)(.*/\1/p'
}

# Prints the candidates for the word $3, which follows $2, in the command $1. zsh uses it too.
_tnsr_candidates() {
    local name='' ref=$3 written='npy npz h5 nc zarr zarr2 safetensors gguf raw csv tsv txt json png tiff
        parquet nifti fits mrc wav flac'
    case $2 in
    --dtype) tnsr run-op --list | sed -n '/^Casts/,$p' | grep -oE '[a-z0-9]+\(' | tr -d '(' ;;
    --to) echo "$written" ;;
    --from) echo "$written" torch onnx jpeg mat jsonl ;;
    --overflow) echo error saturate wrap ;;
    --compress) echo gzip zstd blosc lzf lz4 bitshuffle none ;;
    --device) echo auto cpu vulkan ;;
    --field) echo shape dtype size nbytes layout name hash ;;
    --quantize) echo q8_0 q5_0 q5_1 q4_0 q4_1 q4_k q5_k q6_k f16 bf16 f32 ;;
    --sort) echo name size nbytes min max std ;;
    --cf) echo decode raw ;;
    --check) echo finite ;;
    --every) echo year season month day hour ;;
    --by) printf 'time.%s\n' year season month day hour dayofyear dayofweek ;;
    tnsr | */tnsr | help) tnsr help | sed -n 's/^  \([a-z-]*\) .*/\1/p' ;;
    create) echo zeros ones full arange linspace eye uniform normal randint values ;;
    run-op | -e | --expr) _tnsr_functions ;;
    esac | tr ' ' '\n'
    case $3 in
    -*) tnsr help "$1" 2>/dev/null | sed -n 's/^  \(-., \)\{0,1\}\(--[a-z-]*\).*/\2/p' ;;
    *:*)
        case $3 in *=*) name=${3%%=*}= ref=${3#*=} ;; esac
        { [ -f "${ref%%:*}" ] || [ -d "${ref%%:*}" ]; } && _tnsr_names "${ref%%:*}" 2>/dev/null |
            while IFS= read -r tensor; do printf '%s\n' "$name${ref%%:*}:$tensor"; done
        ;;
    esac
}

_tnsr() {
    local words word candidate
    read -ra words <<<"${COMP_LINE:0:COMP_POINT}."
    word=${words[-1]%.}
    COMPREPLY=()
    while IFS= read -r candidate; do
        # Readline replaces only what follows the last colon. Names come from files, so they are quoted.
        [[ $candidate == "$word"* ]] && COMPREPLY+=("$(printf %q "${candidate#"${word%"${word##*[:=]}"}"}")")
    done < <(_tnsr_candidates "${words[1]}" "${words[-2]}" "$word")
    return 0
}

[ -n "${ZSH_VERSION-}" ] || complete -o default -F _tnsr tnsr
