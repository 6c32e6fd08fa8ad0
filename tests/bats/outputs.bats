#!/usr/bin/env bats
# How an output is named and made, and the options of all commands that write.

load common

@test "the extension picks the format, unless --to does" {
    tnsr convert x.npy --output a.CSV
    tnsr convert x.npy --to csv -o b.npy
    cmp a.CSV b.npy
    refused 2 "'pdf' is not one of" convert x.npy --to pdf
    refused 2 "does not write them" convert x.npy -o http://127.0.0.1:1/x.npy
}

@test "the first known extension ends an output's file" {
    tnsr convert x.npy -o a.zarr:b.npy
    tnsr convert x.npy -o a.h5:c.zarr
    tnsr diff a.zarr:b.npy a.h5:c.zarr
    [[ -d a.zarr/b.npy && -f a.h5 ]]
}

@test "a value that does not fit fails, saturates or wraps" {
    refused 3 "300.0 does not fit u8" run-op mul x.npy 60 --dtype u8 -o out.npy
    gives 255 run-op mul 'x.npy[1,2]' 60 --dtype u8 --overflow saturate
    gives 44 run-op mul 'x.npy[1,2]' 60 --dtype u8 --overflow wrap
    refused 2 "not one of error, saturate, wrap" convert x.npy --overflow maybe
}

@test "--check finite writes nothing else" {
    refused 1 "holds -inf at [0,0]" run-op log x.npy --check finite -o out.npy
    quietly run-op exp x.npy --check finite -o out.npy
}

@test "a format refuses the options that it cannot honour" {
    for option in '--compress gzip' '--chunks 1,1' '--zarr-shards 2,2' '--max-file-size 1K' '--alias q' '--range 0,1'; do
        refused 2 "an .npy file cannot take" convert x.npy "${option/ /=}" -o out.npy
    done
    refused 2 "cannot take --in-place" convert x.npy --in-place -o out.npz
}

@test "chunks, shards and compression are as asked" {
    tnsr convert x.npy --chunks 1,-1 --zarr-shards 2,3 --compress gzip:1 -o a.zarr
    [ "$(tnsr info a.zarr --json | jq -c '.tensors[0] | [.chunks, .shards]')" = '[[1,3],[2,3]]' ]
    grep -q gzip a.zarr/zarr.json
    refused 2 "no whole number of chunks" convert x.npy --chunks 2,2 --zarr-shards 3,3 -o out.zarr
    refused 2 "from 0 to 9" convert x.npy --compress gzip:99 -o out.h5
}

@test "chunks apply to the tensors of their rank" {
    tnsr convert w=x.npy b='x.npy[0]' step='x.npy[0,0]' --chunks 1,-1 -o m.h5
    [ "$(tnsr info m.h5 --json | jq -c '[.tensors[].chunks]')" = '[null,null,[1,3]]' ]
    refused 2 "does not fit m.h5:step, of shape []" convert m.h5:step --chunks 2 -o out.h5
}

@test "--range sets what a picture spans" {
    tnsr convert x.npy --range 1,4 -o a.png
    tnsr diff 'a.png[0,0]' 'a.png[0,1]'
    run -1 tnsr diff 'a.png[0,1]' 'a.png[0,2]'
}

@test "a checkpoint is split at --max-file-size" {
    tnsr create ones --shape 200 -o w.npy
    tnsr convert a=w.npy b=w.npy --to safetensors --max-file-size 1K -o model/
    [[ -f model/model-00002-of-00002.safetensors && -f model/model.safetensors.index.json ]]
    refused 3 "model" convert a=w.npy -o model/ --force
}

@test "--alias gives a further name" {
    tnsr convert x.npy --alias tied -o m.h5:w
    tnsr diff m.h5:tied x.npy
}

@test "--append and --region change a part" {
    tnsr convert 'x.npy[:1]' --append -o y.npy
    tnsr convert 'x.npy[1:]' --append -o y.npy --sync
    tnsr diff y.npy x.npy
    tnsr create full 9 --shape '' --region ':,1' --in-place -o y.npy
    gives '[[0.0, 9.0, 2.0], [3.0, 9.0, 5.0]]' convert y.npy
    refused 2 "not both" convert x.npy --append --region 0 -o y.npy
    refused 2 "cannot take --append" convert x.npy --append
    refused 3 "--region makes none" convert x.npy --region 0 -o out.npy
}

@test "--sync flushes the file before it gets its name" {
    for option in --sync --no-progress; do
        ASAN_OPTIONS=detect_leaks=0 strace -f -e trace=fsync,fdatasync -o "calls$option" tnsr convert x.npy $option -o "$option.npy"
    done
    grep -q 'sync(' calls--sync
    run ! grep -q 'sync(' calls--no-progress
}

@test "what exists is kept by --no-clobber, and other tensors unless --force is given" {
    tnsr convert a=x.npy -o m.h5
    refused 3 "--no-clobber" convert x.npy --no-clobber -o x.npy
    refused 3 "--no-clobber" convert x.npy --no-clobber -o m.h5:a
    tnsr convert x.npy --no-clobber -o m.h5:b
    refused 3 "would destroy '/a'" convert x.npy -o m.h5
    tnsr convert x.npy --force -o m.h5
    prints /data info m.h5 --field name
}

@test "a replaced tensor that changes dtype unasked gets a warning" {
    for ref in m.safetensors:w m.h5:w m.npz:w m.npy n.h5; do
        for words in 'w+d --dtype f32' 'f32(w)' 'w*2' 'w+d'; do
            tnsr create ones --shape 3 --dtype bf16 -o $ref
            read -ra command <<<"run-op w=$ref d=x.npy[0] -o $ref -e $words"
            if [ "$words" = w+d ]; then
                warns "it was bf16, and becomes f32; --dtype bf16 keeps it" "${command[@]}"
            else
                quietly "${command[@]}"
            fi
        done
    done
}

@test "--shard does a part" {
    gives '[3.0, 4.0]' create arange 5 --shard 1/2
    refused 2 "from 0 to 1" create arange 5 --shard 2/2
    refused 2 "neither K/N nor auto" create arange 5 --shard 1
    refused 2 "not started by" create arange 5 --shard auto
}

@test "--shard auto under Slurm" {
    words=(create arange 4 --shard auto -o 'x{shard}.npy')
    export SLURM_JOB_ID=7 SLURM_PROCID=0
    SLURM_NTASKS=2 refused 2 "start it with srun" "${words[@]}"
    SLURM_NTASKS=2 SLURM_STEP_ID=0 SLURM_PROCID=1 quietly "${words[@]}"
    gives '[2.0, 3.0]' convert x1.npy
    SLURM_ARRAY_TASK_ID=3 SLURM_NTASKS=1 warns "--shard \$SLURM_ARRAY_TASK_ID/N" "${words[@]}"
    SLURM_ARRAY_TASK_ID=3 refused 2 "--shard \$SLURM_ARRAY_TASK_ID/N" "${words[@]}"
}

@test "links are followed, and a file keeps its mode" {
    mkdir real
    install -m 640 /dev/null real/x.npy
    ln -s real/x.npy link.npy
    ln -s real/new.npy dangling.npy
    ln -s /proc/self/fd/1 stdout
    tnsr convert x.npy -o link.npy
    tnsr convert x.npy -o dangling.npy
    [[ -L link.npy && $(stat -c %a real/x.npy) == 640 ]]
    cmp x.npy real/x.npy
    cmp x.npy real/new.npy
    tnsr convert x.npy -o stdout | cmp - x.npy
}

@test "a device is written to, and a full one is an error" {
    { mknod null c 1 3 && mknod full c 1 7 && : >null; } || skip "device nodes cannot be made here"
    tnsr convert x.npy -o null
    [ -c null ]
    refused 3 "No space" convert x.npy -o full
    for command in convert info show; do
        run -3 sh -c "tnsr $command x.npy >full"
    done
}

@test "groups nest no deeper than can be read" {
    groups=$(printf 'g/%.0s' {1..255})
    refused 3 "deeper than the limit" convert x.npy -o "deep.h5:${groups}g/x"
    tnsr convert x.npy -o "deep.h5:${groups}x"
    tnsr diff deep.h5 x.npy
}

@test "--attr, --meta and --unset edit attributes, where the format has them" {
    quietly convert x.npy -o f.h5 --attr units=K --attr n=2 --meta title=sea
    quietly convert f.h5 -o f.h5 --unset n
    [ "$(tnsr info f.h5 --json | jq -c '[.tensors[].attrs, .groups[].attrs]')" = '[{"units":"K"},{"title":"sea"}]' ]
    refused 2 "not KEY=VALUE" convert x.npy -o out.h5 --attr units
    refused 2 "cannot take --meta" convert x.npy -o out.npy --meta a=1
    refused 2 "--unset" convert x.npy -o out.npy --unset a
}

@test "--coords gives a row for each element, in tables only" {
    prints $'dim_0,value\n0,0.0\n1,3.0' convert 'x.npy[:,0]' --coords --to csv
    refused 2 "--coords" convert x.npy --coords -o out.npy
}

@test "--quantize is for GGUF, and must take a tensor" {
    tnsr create ones --shape 2,32 -o m.gguf:a.weight
    tnsr convert m.gguf --quantize q8_0 -o q.gguf
    [[ $(tnsr info q.gguf --table | xargs) == *'encoding stored a.weight f32 [2,32] 64 256 B Q8_0 68 B total'* ]]
    refused 2 "it takes no tensor" convert m.gguf --quantize q4_k -o out.gguf
    refused 2 "a multiple of 256" convert m.gguf --quantize 'a.*=q4_k' -o out.gguf
    refused 2 "those are q4_0" convert m.gguf --quantize q4_k_m -o out.gguf
    refused 2 "which is for GGUF" convert m.gguf --quantize q8_0 -o out.npz
}

@test "--config is for a checkpoint" {
    tnsr convert w=x.npy --to safetensors --config n=2 --config name=m -o m/
    [[ $(jq -c . m/config.json) == '{"n":2,"name":"m"}' ]]
    refused 2 "a checkpoint's folder" convert m/ --config n=3 -o out.npz
    refused 2 "a checkpoint's folder" convert x.npy --config n=3 -o out.d/
}
