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
fold_plain := fold -DWITH_F64=0 -DIN_TEAMS=0
fold_f64 := fold -DWITH_F64=1 -DIN_TEAMS=0
team_plain := fold -DWITH_F64=0 -DIN_TEAMS=1
team_f64 := fold -DWITH_F64=1 -DIN_TEAMS=1
move := move
top := top
in_f32 := -DWITH_I64=0 -DELEMENT=float -DQUAD=vec4 -DELEMENT_WORDS=1u
in_f64 := -DWITH_I64=0 -DELEMENT=double -DQUAD=dvec4 -DELEMENT_WORDS=2u
in_i32 := -DWITH_I64=0 -DELEMENT=uint -DQUAD=uvec4 -DELEMENT_WORDS=1u
in_i64 := -DWITH_I64=1 -DELEMENT=uint64_t -DQUAD=u64vec4 -DELEMENT_WORDS=2u
PRODUCTS := $(foreach type,f32 f64 i32 i64,tiled_$(type) direct_$(type))
$(foreach kernel,tiled direct,$(foreach type,f32 f64 i32 i64,$(eval $(kernel)_$(type) := $(kernel) $(in_$(type)))))
cooperative_f16 := cooperative -DOPERAND=float16_t -DBYTES=2u -DCELL=uvec2 -DSUM=float
cooperative_bf16 := cooperative -DOPERAND=bfloat16_t -DBYTES=2u -DCELL=uvec2 -DSUM=float -DWITH_BF16
cooperative_i8 := cooperative -DOPERAND=int8_t -DBYTES=1u -DCELL=uint -DSUM=int
cooperative_u8 := cooperative -DOPERAND=uint8_t -DBYTES=1u -DCELL=uint -DSUM=uint

SHADERS := map_plain map_i64 map_f64 map_i64_f64 fold_plain fold_f64 team_plain team_f64 move top $(PRODUCTS)
compile_shader = $(GLSLANG) --quiet -V --target-env vulkan1.$(if $(filter cooperative%,$(1)),3,1) \
    $(wordlist 2,9,$($(1))) shaders/$(firstword $($(1))).comp

# The tensor core paths are built where both the headers and the compiler know of them.
can_build = $(shell grep -qs $(1) $(VULKAN_INCLUDE)/vulkan/vulkan_core.h && \
    $(call compile_shader,$(2)) -o /dev/null >/dev/null 2>&1 && echo $(2))
COOPERATIVE := $(call can_build,VK_KHR_cooperative_matrix,cooperative_f16)
ifdef COOPERATIVE
COOPERATIVE += cooperative_i8 cooperative_u8 $(call can_build,VK_KHR_shader_bfloat16,cooperative_bf16)
SHADERS += $(COOPERATIVE)
VULKAN_CFLAGS += -DTNSR_COOPERATIVE $(if $(filter %bf16,$(COOPERATIVE)),-DTNSR_COOPERATIVE_BF16)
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
	@cat $^ | cksum | sed 's/ .*/U/; s/^/#define SHADERS_CHECKSUM /' >>$@

$(BUILD)/src/lib/vulkan/modules.o: $(BUILD)/gen/shaders.h
$(filter $(BUILD)/src/lib/vulkan/%,$(LIB_OBJECTS)): $(BUILD)/gen/vulkan-choice
