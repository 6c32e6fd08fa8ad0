#!/usr/bin/env bats
# tnsr-run-op(1).
# shellcheck disable=SC2154 # run sets stderr

load common

@test "an expression error points at the spot" {
    refused 2 $'\n  x + sqr(x)\n      ^\n  did you mean \'sqrt\'?' run-op -e 'x + sqr(x)' x=x.npy
    refused 2 $'\n  (x * 2\n        ^' run-op -e '(x * 2' x=x.npy
    refused 2 "did you mean 'weights'" run-op -e 'wieghts' weights=x.npy
}

@test "--explain runs nothing" {
    run -0 tnsr run-op -e 'x / 0' x=x.npy --check finite --explain -o out.npy
    [[ $output == *"device: cpu"*"passes: 1"*"tiles 1"*"memory: "* && ! -e out.npy ]]
}

@test "a function by name takes its parameters in order, or as options" {
    gives '[[3.0], [12.0]]' run-op sum x.npy --axis 1 --keepdims
    gives '[1.0, 1.0]' run-op var x.npy --axis -1 --ddof 1
    gives '[0.0, 0.0, 1.0, 2.0, 2.0]' run-op pad 'x.npy[0]' 1 edge
    gives '[3, 5]' run-op --expr 'a + b' a=1 b='[2, 4]'
    refused 2 "needs 'y'" run-op add x.npy
    refused 2 "abs(x" run-op abs x.npy --axis 0
    refused 2 "two operands have this name" run-op -e x x=x.npy x=x.npy
    [[ $(tnsr run-op --list) == *'  softmax(x, axis=-1)'* ]]
}

@test "what tnsr lacks is not taken for something else" {
    for name in fmax fabs around unstack put_along_axis pinv eigh fftshift nancumsum; do
        refused 2 "tnsr lacks it" run-op $name 1
        [[ $stderr != *'did you mean'* ]]
    done
}

@test "mistakes in a dictionary are pointed at" {
    while IFS='|' read -r expression why; do
        refused 2 "$why" run-op -e "$expression" -o out.npz
        [[ $stderr == *^* ]]
    done <<'END'
{"a": 1, "a": 2}|two results
{a: 1}|a name in quotes
{"a" 1}|':'
{"a|closing quote
{}|a name in quotes
{"a": None}|needs a name and a tensor
{"a": 1} + 1|an operator
END
}

@test "--each needs a container, and its options need it" {
    tnsr convert a=x.npy b='x.npy[:1]' -o m.npz
    gives '{"a": 15.0, "b": 3.0}' run-op --each sum m.npz
    gives '[15.0, 3.0]' run-op --each --stack sum m.npz
    refused 2 "no operand is a whole container" run-op --each abs x.npy
    refused 2 "go with --each" run-op abs x.npy --stack
}

@test "a device that is asked for is not replaced by another" {
    refused 2 "not one of cpu, auto, vulkan" run-op abs x.npy --device tpu
    refused 4 "no such device" run-op abs x.npy --device vulkan:99 -o out.npy
    refused 4 "only on the CPU" run-op cumsum x.npy --device vulkan -o out.npy
    TNSR_DEVICE=vulkan refused 4 "only on the CPU" run-op cumsum x.npy -o out.npy
    TNSR_DEVICE=vulkan gives '[0.0, 1.0, 3.0]' run-op cumsum 'x.npy[0]' --device cpu
}

@test "--explain gives the plan that runs, for any output" {
    tnsr create normal --shape 600,600 -o x.npy
    for output in '-o o.h5 --compress lzf --chunks 512,128' '-o p.h5:x' '-o o.npz' '-o o.safetensors' '-o o.csv' \
        '-o o.bin --dtype u4 --overflow wrap' '-o o.png' '--to h5' '--to npy' '-o out/'; do
        read -ra words <<<"run-op -e x.T x=x.npy --mem 1M --device cpu $output"
        before=$(ls -A)
        explained=$(tnsr "${words[@]}" --explain)
        [ "$(ls -A)" = "$before" ]
        [ "$explained" = "$(tnsr "${words[@]}" -v 2>&1 >/dev/null | sed 's/^tnsr: //; s/data.npy//')" ]
    done
}

@test "a shader takes its constants, workgroups and repeats" {
    shader=(run-op --shader "$TNSR_BUILD/axpy.spv" 'x.npy[1]' 'x.npy[0]' --out-spec 3xf32)
    gives '[6.0, 9.0, 12.0]' "${shader[@]}" --push f32:2 --repeat 2
    gives '[6.0, 9.0, 0.0]' "${shader[@]}" --push f32:2 --spec 0=u32:1 --groups 2
    refused 2 "push" "${shader[@]}" -o out.npy
    refused 3 "not a SPIR-V module" run-op --shader x.npy x.npy --out-spec 6xf32
    refused 2 "go with --shader" run-op abs x.npy --groups 1
}
