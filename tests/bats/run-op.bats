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
    for name in gcd lcm frexp packbits histogram2d roots kaiser apply_along_axis; do
        refused 2 "tnsr lacks it" run-op $name 1
        [[ $stderr != *'did you mean'* ]]
    done
}

@test "--file reads the expression from a file or standard input" {
    printf 'a = 2  # two\r\na * x\r\n' >twice.py
    gives 6 run-op -f twice.py x=3
    [ "$(tnsr run-op --file - x=4 --to json <twice.py)" = 8 ]
    refused 2 'not both' run-op -f twice.py -e x x=3
    refused 3 absent.py run-op -f absent.py
    iconv -t UTF-16 twice.py >wide.py
    refused 2 UTF-8 run-op -f wide.py x=3
    printf 'a = 2\nb = a +* 3\nb\n' >wrong.py
    refused 2 'line 2' run-op -f wrong.py
    head -c 1048577 /dev/zero | tr '\0' 1 >long.py
    refused 2 limit run-op -f long.py
}

@test "shards of one output must have read the same expression" {
    echo 'arange(100) * 2' >line.py
    tnsr run-op -f line.py --shard 0/2 -o joint.npy
    echo 'arange(100) * 3' >line.py
    run tnsr run-op -f line.py --shard 1/2 -o joint.npy
    [ "$status" = 3 ]
    [ ! -e joint.npy ]
}

@test "--seed decides the random numbers" {
    [ "$(tnsr run-op rand 3 --to json)" = "$(tnsr run-op -e 'np.random.rand(3)' --seed 0 --to json)" ]
    [ "$(tnsr run-op rand 3 --to json)" != "$(tnsr run-op rand 3 --seed 1 --to json)" ]
    refused 2 'whole number' run-op rand 3 --seed -1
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
{"a": 1} + 1|not a tensor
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

@test "--by and --every reduce groups" {
    tnsr create values '[0, 30, 31]' | tnsr reshape - --axes time --attr 'units=days since 2001-01-01' -o f.nc:time
    tnsr run-op -e 't + 1' t=f.nc:time -o f.nc:v
    gives '[32.0, 32.0]' run-op sum f.nc:v --every month
    gives '[33.0, 31.0]' run-op sum f.nc:v --by time.day
    gives '[[2.0, 1.0], [8.0, 4.0]]' run-op sum x.npy --by '[0, 1, 0]'
    refused 2 'expected "year"' run-op sum f.nc:v --every week
    refused 2 "inside the expression" run-op -e 'sum(x)' x=f.nc:v --by time.month
}
