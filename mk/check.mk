# Tests, linters, fuzzers and benchmarks.

UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/*.c))
FAULTS := $(BUILD)/faults/system.so $(BUILD)/faults/libvulkan.so.1
FUZZERS := $(notdir $(basename $(wildcard tests/fuzz/*.c)))
C_FILES = $(shell find src tests bench examples -name '*.[ch]')

# Tests run on lavapipe alone unless VK_ICD_FILENAMES names a driver, and with validation on.
VK_ICD_FILENAMES ?= $(wildcard /usr/share/vulkan/icd.d/lvp_icd*.json)
VALIDATION ?= VK_LAYER_KHRONOS_validation
# Of synchronisation too, which layers from 1.4 on ask for by another name.
SYNC_VALIDATION ?= VK_LAYER_ENABLES=VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT
SHADER_CACHE ?= $(abspath $(BUILD))/cache
export SHADER_CACHE
TEST_ENV = TNSR_BUILD=$(abspath $(BUILD)) PATH="$(abspath $(BUILD)):$$PATH" TNSR_DEVICE= XDG_CACHE_HOME=$(abspath $(BUILD))/cache \
    MESA_SHADER_CACHE_DIR=$(SHADER_CACHE) VK_ICD_FILENAMES=$(firstword $(VK_ICD_FILENAMES)) VK_INSTANCE_LAYERS=$(VALIDATION) \
    $(SYNC_VALIDATION) TNSR_VULKAN=

.PHONY: test test-quick test-slow test-unit test-bats test-judge test-drivers test-compat test-asan test-tsan test-arm test-packages fuzz lint bench bench-remote bench-kernels bench-gpu test-swiftshader
test test-quick: test-unit test-bats test-judge
test: JUDGE = -m 'not slow'
test-quick: JUDGE = -m 'not vulkan and not slow'
# The tests make many small files, which cost far less in memory.
test-quick: export TMPDIR ?= /dev/shm
test-slow: JUDGE = -m slow
test-slow: test-judge

$(BUILD)/axpy.spv: examples/axpy.comp
	$(call say,GLSL) $(GLSLANG) --quiet -V $< -o $@

$(BUILD)/tests/%: tests/unit/%.c $(BUILD)/libtnsr.a
	$(call say,CC) $(CC) $(ALL_CFLAGS) $(ALL_LDFLAGS) $< $(BUILD)/libtnsr.a $(PROGRAM_LIBS) -lcmocka $(WRAP) -o $@
$(BUILD)/tests/work: WRAP := $(WRAP_ALLOCATORS)

$(BUILD)/faults/system.so: tests/faults/system.c
	$(call say,CC) $(CC) $(LANGUAGE) $(WARNINGS) -O2 -fPIC -shared $< -ldl -o $@

# It stands in for the loader, and finds the real one by the path in an empty library's soname.
$(BUILD)/faults/libvulkan.so.1: $(wildcard tests/faults/vulkan*.c) tests/faults/stand_in.h $(BUILD)/gen/vulkan-choice
	$(call say,CC) $(CC) -shared -x c /dev/null -Wl,-soname,$(realpath $(shell $(PKG_CONFIG) --variable=libdir vulkan)/libvulkan.so.1) -o $(@D)/real.so && \
	    $(CC) $(LANGUAGE) $(WARNINGS) -O2 -fPIC -shared $(filter %.c,$^) -Wl,--no-as-needed $(@D)/real.so -ldl -o $@

test-unit: $(UNIT_TESTS) $(BUILD)/axpy.spv
	@set -e; for test in $(UNIT_TESTS); do $(TEST_ENV) $$test >$$test.log 2>&1 && ! grep -q VUID $$test.log || \
	    { cat $$test.log; exit 1; }; echo "$$test: $$(tail -n 1 $$test.log)"; done

test-bats: $(BUILD)/tnsr $(BUILD)/axpy.spv
	@$(TEST_ENV) bats --formatter tap tests/bats

# The self-test compiles every kernel, so the tests of failing drivers are too slow for `make test`.
JUDGE_TESTS ?= tests/judge --ignore=tests/judge/test_trust.py
test-drivers:
	@$(MAKE) --no-print-directory test-judge JUDGE_TESTS=tests/judge/test_trust.py

# Only the plugin that is named is loaded: astropy's, for one, would skip the tests that are marked slow.
test-judge: all $(BUILD)/axpy.spv $(FAULTS)
	@$(TEST_ENV) OPENBLAS_NUM_THREADS=1 PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 $(PYTHON) -m pytest -q \
	    -p no:cacheprovider -p no:logging -p xdist.plugin -n "$$(nproc)" $(JUDGE_TESTS) $(JUDGE)

test-compat: all $(BUILD)/axpy.spv
	@$(TEST_ENV) PYTHONDONTWRITEBYTECODE=1 $(PYTHON) -m pytest -q -rs -p no:cacheprovider tests/compat $(JUDGE)

test-asan:
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/asan SANITIZE=address,undefined VALIDATION= test \
	    LDFLAGS='tests/faults/keep_loaded.c -Wl,--export-dynamic-symbol=dlclose,--export-dynamic-symbol=__lsan_default_*' \
	    JUDGE="-m 'not plain and not slow and (threads or not vulkan)'"

test-tsan:
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/tsan SANITIZE=thread test-judge JUDGE="-m 'threads and not vulkan and not plain and not slow'"

# A second compiler, which has no 64-bit types. Debian has it in chromium-common.
SWIFTSHADER ?= /usr/lib/chromium/vk_swiftshader_icd.json
test-swiftshader:
	@TNSR_ONE_CARD_IN=1 TNSR_DEVICE_IS_32_BIT=1 $(MAKE) --no-print-directory test-judge VK_ICD_FILENAMES=$(SWIFTSHADER) VALIDATION= \
	    JUDGE_TESTS=tests/judge JUDGE="-m vulkan $(JUDGE)"

test-arm:
	@MAKE='$(MAKE)' PYTHON=$(PYTHON) scripts/test-arm $(BUILD)/arm

test-packages: dist deb $(BUILD)/axpy.spv
	@$(TEST_ENV) bats --formatter tap tests/packages

# FUZZ holds libFuzzer's flags: -max_total_time=600 gives each target ten minutes.
FUZZ ?= -runs=10000
# An empty list is NULL with a count of 0. C2y defines their sum, but clang 19 reports it.
FUZZ_BUILD := $(MAKE) --no-print-directory BUILD=$(BUILD)/fuzz CC=clang-19 \
    SANITIZE='fuzzer-no-link,address,undefined -fno-sanitize=pointer-overflow'

$(BUILD)/%-fuzzer: tests/fuzz/%.c $(BUILD)/libtnsr.a
	$(call say,CC) $(CC) $(ALL_CFLAGS) $(ALL_LDFLAGS) -fsanitize=fuzzer $< $(BUILD)/libtnsr.a $(PROGRAM_LIBS) $(WRAP) -o $@
$(BUILD)/expression-fuzzer: WRAP := -Wl,--wrap=graph_finish

.PHONY: fuzzers $(FUZZERS:%=fuzz-%)
fuzzers:
	@+$(FUZZ_BUILD) $(FUZZERS:%=$(BUILD)/fuzz/%-fuzzer)

fuzz: $(FUZZERS:%=fuzz-%)
$(FUZZERS:%=fuzz-%): fuzz-%: fuzzers $(BUILD)/tnsr $(BUILD)/axpy.spv
	@PYTHON=$(PYTHON) tests/fuzz/run $(BUILD) $* $(FUZZ)

TIDIED := $(patsubst %,$(BUILD)/tidy/%.ok,$(filter %.c,$(C_FILES)))
$(BUILD)/tidy/%.ok: % .clang-tidy $(filter %.h,$(C_FILES)) $(BUILD)/gen/shaders.h
	@mkdir -p $(@D); for type in $(if $(findstring /typed_,$<),f32 i64,none); do \
	    clang-tidy-19 --quiet $< -- $(LANGUAGE) $(WARNINGS) -DTYPE_$$type >$@.log 2>&1 || { cat $@.log; exit 1; }; done; touch $@

lint: $(TIDIED) $(BUILD)/tnsr
	clang-format-19 --dry-run -Werror $(C_FILES)
	shellcheck .ci/run scripts/bundle.bash completions/tnsr.bash tests/fuzz/run tests/services/run $(filter-out %.py,$(wildcard tests/systems/*)) tests/*/*.bats tests/bats/*.bash $$(grep -lE '^#!/bin/(ba)?sh' scripts/*)
	mandoc -Tlint -Wwarning man/*
	$(PYTHON) -m flake8 --max-line-length 110 tests bench
	$(PYTHON) -m mypy --disallow-untyped-defs --ignore-missing-imports --cache-dir $(BUILD)/mypy bench
	scripts/check-includes
	scripts/update-function-list $(BUILD)/tnsr man/tnsr-expr.7 | diff man/tnsr-expr.7 -
	@$(MAKE) --no-print-directory $(if $(WERROR),,BUILD=$(BUILD)/strict WERROR=1 CFLAGS=-O1 KERNEL_FLAGS=) all

# They measure this machine's limits, so they are built for it alone.
$(BUILD)/bench/plain_%: bench/plain_%.c bench/every_cpu.h
	$(call say,CC) $(CC) $(LANGUAGE) $(WARNINGS) -O3 -march=native -ffp-contract=fast -pthread $< -o $@

# BENCH picks jobs by name, or the groups jobs, cliffs, growth and products. ROUNDS is 5 unless given.
bench: $(BUILD)/tnsr $(patsubst %.c,$(BUILD)/%,$(wildcard bench/plain_*.c))
	@PYTHONDONTWRITEBYTECODE=1 $(PYTHON) bench/run.py $(BUILD) $(BENCH)

bench-remote: $(BUILD)/tnsr
	@PYTHONDONTWRITEBYTECODE=1 $(PYTHON) bench/remote.py $(BUILD)

bench-kernels: $(BUILD)/tnsr $(FAULTS)
	@PYTHONDONTWRITEBYTECODE=1 $(PYTHON) bench/kernels.py $(BUILD)

bench-gpu: bench-kernels
	@PYTHONDONTWRITEBYTECODE=1 $(PYTHON) bench/gpu.py timings --tnsr $(BUILD)/tnsr --out $(BUILD)/bench $(if $(BENCH),--jobs $(BENCH))

-include $(UNIT_TESTS:=.d)
