# The portable tarball, and the tests on other systems than this one.

ARCH := $(shell uname -m)
PORTABLE := $(abspath $(BUILD))/portable
PORTABLE_NAME := tnsr-$(VERSION)-linux-$(ARCH)
PORTABLE_MAKE = PKG_CONFIG_PATH= PKG_CONFIG_LIBDIR=$(PORTABLE)/libraries/lib/pkgconfig $(MAKE) --no-print-directory \
    BUILD=$(PORTABLE)/out CC=$(PORTABLE)/tools/bin/$(ARCH)-conda-linux-gnu-gcc VULKAN_SDK=$(PORTABLE)/tools \
    STATIC=0 CFLAGS=-O2 CPPFLAGS='-isystem $(PORTABLE)/libraries/include' \
    LDFLAGS='-L$(PORTABLE)/libraries/lib -Wl,--enable-new-dtags,-rpath,$(PORTABLE)/libraries/lib'
JUDGES := $(abspath $(BUILD))/judges

.PHONY: gpu-kit test-gpu-kit portable test-systems test-debian-12 test-debian-13 test-portable test-tarball test-clients test-services test-portable-s3
$(PORTABLE)/complete: scripts/portable-fetch
	@scripts/portable-fetch $(PORTABLE) && touch $@

portable: $(PORTABLE)/complete
	@rm -rf $(PORTABLE)/$(PORTABLE_NAME)
	@+$(PORTABLE_MAKE) install PREFIX= DESTDIR=$(PORTABLE)/$(PORTABLE_NAME)
	@scripts/portable-pack $(PORTABLE) $(PORTABLE_NAME) $(abspath $(BUILD))/$(PORTABLE_NAME).tar.gz

$(PORTABLE)/kit/complete: $(PORTABLE)/complete
	@rm -rf $(@D)
	CONDA_OVERRIDE_GLIBC=2.28 micromamba create --quiet --yes --prefix $(@D) --override-channels --channel conda-forge \
	    pytest pytest-xdist libegl libgl libopengl libgles xorg-libxext
	@touch $@

gpu-kit: $(PORTABLE)/kit/complete
	@+$(PORTABLE_MAKE) $(PORTABLE)/out/tnsr $(PORTABLE)/out/axpy.spv
	@scripts/gpu-kit-pack $(PORTABLE) $(abspath $(BUILD))/tnsr-gpu-kit.tar.gz

# One after another, since each takes all the cores.
test-systems:
	@for system in debian-12 debian-13 portable tarball; do $(MAKE) --no-print-directory test-$$system || exit; done

test-debian-12 test-debian-13: test-debian-%:
	@tests/systems/in-debian $* $(BUILD) "apt-get install -y -qq make && make deps demo $(SETTINGS) && \
	    PATH=\$$PWD/build:\$$PATH tests/systems/main-job && TNSR_SAMPLE=$(TNSR_SAMPLE) make deps $(or $(GOALS),test) JUDGE=\"\$$1\"" "$(JUDGE)"

# conda-forge has NumPy 2, an h5py on HDF5 2, and a lavapipe with cooperative matrices. Its validation
# layer is named without a folder, which the loader would not search.
$(JUDGES)/complete: mk/systems.mk
	@rm -rf $(JUDGES)
	micromamba create --quiet --yes --prefix $(JUDGES) --override-channels --channel conda-forge python numpy 'hdf5>=2' h5py \
	    hdf5plugin netcdf4 ml_dtypes pillow safetensors scipy zarr xarray tifffile onnx pytest pytest-xdist \
	    mesa-lavapipe vulkan-validation-layers
	@sed -i 's|"libVkLayer|"$(JUDGES)/lib/libVkLayer|' $(JUDGES)/share/vulkan/explicit_layer.d/*validation.json
	@touch $@

test-portable: portable $(JUDGES)/complete
	@+HDF5_PLUGIN_PATH=$$($(JUDGES)/bin/python -c 'import hdf5plugin; print(hdf5plugin.PLUGIN_PATH)') \
	    VK_LAYER_PATH=$(JUDGES)/share/vulkan/explicit_layer.d TNSR_EXPECT_COOPERATIVE=1 TNSR_EXPECT_CONDA=1 \
	    FONTCONFIG_FILE=$(PORTABLE)/$(PORTABLE_NAME)/share/tnsr/fonts.conf \
	    $(PORTABLE_MAKE) test SYNC_VALIDATION=VK_LAYER_VALIDATE_SYNC=1 JUDGE_TESTS=tests/judge \
	    PYTHON=$(JUDGES)/bin/python VK_ICD_FILENAMES=$(JUDGES)/share/vulkan/icd.d/lvp_icd.$(ARCH).json

test-tarball: portable
	@tests/systems/tarball $(BUILD) $(PORTABLE_NAME)

CLIENTS := $(abspath $(BUILD))/clients
$(CLIENTS)/complete: mk/systems.mk
	@rm -rf $(CLIENTS)
	micromamba create --quiet --yes --prefix $(CLIENTS) --override-channels --channel conda-forge python pytorch-cpu \
	    transformers peft pytest pytest-xdist gguf onnx ml_dtypes zarr tensorstore xarray tifffile imagecodecs h5py \
	    hdf5plugin netcdf4 accelerate python-xxhash scipy pyarrow-core libparquet 'llama.cpp=*=cpu*'
	@touch $@

test-clients: $(BUILD)/tnsr $(CLIENTS)/complete
	@scripts/install-deps cdo
	@$(TEST_ENV) HF_HUB_OFFLINE=1 PYTHONDONTWRITEBYTECODE=1 $(CLIENTS)/bin/python -m pytest -q -p no:cacheprovider -n "$$(nproc)" \
	    tests/clients

test-gpu-kit: gpu-kit $(JUDGES)/complete $(CLIENTS)/complete
	@tests/systems/gpu-kit $(BUILD)

SEAWEED ?= $(abspath $(BUILD))/seaweed
$(SEAWEED)/complete:
	@rm -rf $(SEAWEED)
	micromamba create --quiet --yes --prefix $(SEAWEED) --override-channels --channel conda-forge seaweedfs
	@touch $@

test-services: $(BUILD)/tnsr $(SEAWEED)/complete
	@tests/services/run env $(TEST_ENV) WEED=$(SEAWEED)/bin/weed PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=tests/judge \
	    $(PYTHON) -m pytest -q -p no:cacheprovider -n 3 --dist loadfile tests/services $(JUDGE)

# Each release of libcurl signs in its own way, and the portable build has the newest.
test-portable-s3: portable $(SEAWEED)/complete
	@+$(PORTABLE_MAKE) test-services SEAWEED=$(SEAWEED) JUDGE='-k test_s3'
