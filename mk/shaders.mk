# The shaders, compiled to SPIR-V and embedded. VULKAN_SDK names a prefix whose glslang and
# headers are newer than the system's.

GLSLANG ?= $(if $(VULKAN_SDK),$(VULKAN_SDK)/bin/)glslangValidator
# Only the SDK's Vulkan headers are wanted, and its prefix may hold other libraries' too.
VULKAN_CFLAGS := $(if $(VULKAN_SDK),-isystem $(BUILD)/sdk)
VULKAN_INCLUDE := $(if $(VULKAN_SDK),$(VULKAN_SDK),/usr)/include

map_plain := map -DWITH_I64=0 -DWITH_F64=0 --keep-uncalled
map_i64 := map -DWITH_I64=1 -DWITH_F64=0 --keep-uncalled
map_f64 := map -DWITH_I64=0 -DWITH_F64=1 --keep-uncalled
map_i64_f64 := map -DWITH_I64=1 -DWITH_F64=1 --keep-uncalled
fold_plain := fold -DWITH_F64=0
fold_f64 := fold -DWITH_F64=1
product_f32 := product -DWITH_I64=0 -DELEMENT=float -DELEMENT_WORDS=1u
product_f64 := product -DWITH_I64=0 -DELEMENT=double -DELEMENT_WORDS=2u
product_i32 := product -DWITH_I64=0 -DELEMENT=uint -DELEMENT_WORDS=1u
product_i64 := product -DWITH_I64=1 -DELEMENT=uint64_t -DELEMENT_WORDS=2u
cooperative_f16 := cooperative -DOPERAND=float16_t -DOPERAND_BYTES=2 -DSUM=float
cooperative_i8 := cooperative -DOPERAND=int8_t -DOPERAND_BYTES=1 -DSUM=int
cooperative_u8 := cooperative -DOPERAND=uint8_t -DOPERAND_BYTES=1 -DSUM=uint

SHADERS := map_plain map_i64 map_f64 map_i64_f64 fold_plain fold_f64 \
    product_f32 product_f64 product_i32 product_i64
compile_shader = $(GLSLANG) --quiet -V --target-env vulkan1.$(if $(filter cooperative%,$(1)),3,1) \
    $(wordlist 2,9,$($(1))) shaders/$(firstword $($(1))).comp

# The tensor core path is built where both the headers and the compiler know of it.
COOPERATIVE := $(shell grep -qs VK_KHR_cooperative_matrix $(VULKAN_INCLUDE)/vulkan/vulkan_core.h && \
    $(call compile_shader,cooperative_f16) -o /dev/null >/dev/null 2>&1 && echo yes)
ifdef COOPERATIVE
SHADERS += cooperative_f16 cooperative_i8 cooperative_u8
VULKAN_CFLAGS += -DTNSR_COOPERATIVE
endif

# Rewritten only when the choice changes, which then rebuilds what depends on it.
$(BUILD)/gen/vulkan-choice: have-libraries
	@mkdir -p $(@D) $(BUILD)/sdk
	@echo '$(VULKAN_SDK) $(COOPERATIVE)' | cmp -s - $@ || { echo '$(VULKAN_SDK) $(COOPERATIVE)' >$@; \
	    ln -sfn $(abspath $(VULKAN_INCLUDE))/vulkan $(abspath $(VULKAN_INCLUDE))/vk_video $(BUILD)/sdk/; }

$(BUILD)/gen/%.spv.h: $(wildcard shaders/*) $(BUILD)/gen/vulkan-choice
	$(call say,GLSL) $(call compile_shader,$*) --vn $* -o $@

$(BUILD)/gen/shaders.h: $(SHADERS:%=$(BUILD)/gen/%.spv.h)
	@printf '#include "%s"\n' $(notdir $^) >$@

$(BUILD)/src/lib/vulkan/modules.o: $(BUILD)/gen/shaders.h
$(filter $(BUILD)/src/lib/vulkan/%,$(LIB_OBJECTS)): $(BUILD)/gen/vulkan-choice
