# The program and the library.

PKG_CONFIG ?= pkg-config
CFLAGS ?= $(if $(SANITIZE),-O1 -g1,-O2 -g)
SONAME := libtnsr.so.0
MACHINE := $(shell $(CC) -dumpmachine 2>/dev/null)

HDF5 := $(shell $(PKG_CONFIG) --exists hdf5-serial 2>/dev/null && echo hdf5-serial || echo hdf5)
HDF5_VERSION := $(shell $(PKG_CONFIG) --modversion $(HDF5) 2>/dev/null)
PACKAGES := $(HDF5) libcjson sleef libdeflate libzstd liblz4 liblzf libpng zlib
PACKAGE_CFLAGS := $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(PACKAGES) 2>/dev/null))
SHARED_LIBS := $(shell $(PKG_CONFIG) --libs $(PACKAGES) 2>/dev/null) -lm -ldl -pthread

# The shared libhdf5 brings in curl and TLS, which adds 12 ms to every start, so the program takes
# archives where there are some of HDF5 1.x. STATIC=0 links everything shared, as packagers may prefer.
HDF5_ARCHIVE := $(firstword $(wildcard $(patsubst -L%,%/libhdf5.a,$(filter -L%,$(SHARED_LIBS)))))
STATIC ?= $(if $(and $(HDF5_ARCHIVE),$(filter 1.%,$(HDF5_VERSION))),1,0)
archive_or_shared = $(or $(filter /%,$(shell $(CC) -print-file-name=lib$(1).a)),-l$(1))
ifeq ($(STATIC),1)
# From 1.14 the archive reaches curl through its S3 driver, which tnsr never opens a file with.
WITHOUT_S3 := -Wl,--wrap=H5FD_ros3_init,--defsym=__wrap_H5FD_ros3_init=H5FD_sec2_init
# Filter plugins must call this libhdf5, and not load a second one.
PROGRAM_LIBS := $(WITHOUT_S3) $(HDF5_ARCHIVE) '-Wl,--export-dynamic-symbol=H5*' \
    $(foreach name,png16 deflate zstd lz4 sz aec z,$(call archive_or_shared,$(name))) \
    -lcjson -lsleef -llzf -lm -ldl -pthread
else
PROGRAM_LIBS := $(SHARED_LIBS)
endif

WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wno-missing-field-initializers $(if $(WERROR),-Werror)
SANITIZER_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all \
    -fno-omit-frame-pointer -DTNSR_SANITIZED -Wno-pass-failed -Wno-enum-float-conversion)
LANGUAGE = -std=c11 -D_GNU_SOURCE -Isrc/lib -isystem $(BUILD)/gen $(VULKAN_CFLAGS) $(PACKAGE_CFLAGS) \
    -fopenmp-simd
# GCC 12 may pass values through MMX registers, which turns later long double arithmetic into NaN.
MACHINE_FLAGS := $(if $(filter x86_64%,$(MACHINE)),-mno-mmx)
# Assertions are on in the sanitized builds, since the library must never end its host.
ALL_CFLAGS = $(LANGUAGE) $(WARNINGS) -fPIC -fvisibility=hidden -ffp-contract=off -pthread -MMD -MP \
    $(MACHINE_FLAGS) $(or $(SANITIZER_FLAGS),-DNDEBUG) $(CPPFLAGS) $(CFLAGS)
ALL_LDFLAGS = $(SANITIZER_FLAGS) -Wl,--as-needed $(LDFLAGS)

# The kernels are compiled once for each instruction set, and typed_*.c once for each compute type too.
ISAS := $(if $(filter x86_64%,$(MACHINE)),baseline avx2 avx512,neon)
COMPUTE_TYPES := i32 i64 u64 f32 f64
ISA_FLAGS_avx2 := -mavx2 -mfma -mf16c
ISA_FLAGS_avx512 := $(ISA_FLAGS_avx2) -mavx512f -mavx512vl -mavx512bw -mavx512dq -mprefer-vector-width=512
# Neither flag changes a result; they let loops with comparisons and roots vectorise.
KERNEL_FLAGS := $(if $(SANITIZE),-O1,-O3) -fno-math-errno -fno-trapping-math
KERNELS := $(notdir $(basename $(wildcard src/lib/cpu/kernels/*.c)))

LIB_SOURCES := $(sort $(shell find src/lib -name '*.c' -not -path '*/kernels/*'))
CLI_SOURCES := $(sort $(wildcard src/cli/*.c src/cli/*/*.c))
KERNEL_OBJECTS := $(foreach isa,$(ISAS),$(patsubst %,$(BUILD)/kernels/$(isa)/%.o,$(filter-out typed_%,$(KERNELS))) \
    $(foreach type,$(COMPUTE_TYPES),$(patsubst %,$(BUILD)/kernels/$(isa)/$(type)/%.o,$(filter typed_%,$(KERNELS)))))
LIB_OBJECTS := $(LIB_SOURCES:%.c=$(BUILD)/%.o) $(KERNEL_OBJECTS)
CLI_OBJECTS := $(CLI_SOURCES:%.c=$(BUILD)/%.o)

.PHONY: all clean demo
all: $(BUILD)/tnsr $(BUILD)/libtnsr.so

# Starts a recipe. V=1 shows the whole command.
say = $(if $(V),,@)mkdir -p $(@D); echo '  $(1) $@';

$(BUILD)/%.o: %.c | have-libraries
	$(call say,CC) $(CC) $(ALL_CFLAGS) -c $< -o $@

define kernel_rule
$(BUILD)/kernels/$(1)/$(2)%.o: src/lib/cpu/kernels/%.c | have-libraries
	$$(call say,CC) $$(CC) $$(ALL_CFLAGS) $$(KERNEL_FLAGS) $$(ISA_FLAGS_$(1)) $(3) -c $$< -o $$@
endef
$(foreach isa,$(ISAS),$(eval $(call kernel_rule,$(isa),,)) \
    $(foreach type,$(COMPUTE_TYPES),$(eval $(call kernel_rule,$(isa),$(type)/,-DTYPE_$(type)))))

$(filter %/typed_product.o %/typed_fourier.o %/typed_window.o,$(KERNEL_OBJECTS)): KERNEL_FLAGS += -ffp-contract=fast
$(filter %/codec.o %/blocks.o %/quantised.o %/packing.o %/png_write.o,$(LIB_OBJECTS)): CFLAGS += $(if $(SANITIZE),,-O3)

$(BUILD)/libtnsr.a: $(LIB_OBJECTS)
	$(call say,AR) rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/$(SONAME): $(LIB_OBJECTS)
	$(call say,LD) $(CC) $(ALL_LDFLAGS) -shared -Wl,-soname,$(SONAME) $^ $(SHARED_LIBS) -o $@

$(BUILD)/libtnsr.so: $(BUILD)/$(SONAME)
	@ln -sf $(SONAME) $@

# See src/cli/memory.c.
WRAP_ALLOCATORS := -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc
$(BUILD)/tnsr: $(CLI_OBJECTS) $(BUILD)/libtnsr.a
	$(call say,LD) $(CC) $(ALL_LDFLAGS) $(WRAP_ALLOCATORS),--wrap=strdup $^ $(PROGRAM_LIBS) -o $@

.PHONY: have-libraries
have-libraries:
	@$(PKG_CONFIG) --print-errors --exists $(PACKAGES) || { echo 'Run "make deps" first.' >&2; exit 1; }

demo: $(BUILD)/tnsr
	@PATH="$(abspath $(BUILD)):$$PATH" scripts/demo

.PHONY: figure
figure: $(BUILD)/tnsr
	@PATH="$(abspath $(BUILD)):$$PATH" scripts/draw-figure docs/spectrogram.png

clean:
	rm -rf $(BUILD)

-include $(LIB_OBJECTS:.o=.d) $(CLI_OBJECTS:.o=.d)
