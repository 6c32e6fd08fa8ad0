#!/usr/bin/env bats
# tnsr-devices(1). tests/judge/test_trust.py runs the self-test.

load common

@test "devices lists the CPU first" {
    tnsr devices --json | jq -e '.devices[0] | .id == "cpu" and .threads >= 1 and .isa and .blas'
    [ "$(taskset -c 0 tnsr devices --json | jq '.devices[0].threads')" = 1 ]
    TNSR_ISA=none refused 4 TNSR_ISA info x.npy
}

@test "without a driver, the list says why and the test fails" {
    export VK_ICD_FILENAMES=absent.json
    [ "$(tnsr devices --json | jq '.devices | length')" = 1 ]
    [[ $(tnsr devices) == cpu*vulkan* ]]
    run -1 tnsr devices --test
    refused 4 vulkan run-op abs x.npy --device vulkan -o out.npy
    gives 15.0 run-op sum x.npy --device auto
}

@test "only --test takes a device, which must exist" {
    refused 2 "only with --test" devices vulkan:0
    refused 1 "no such device" devices --test vulkan:99
}
