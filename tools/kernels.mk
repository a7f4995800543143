# The table of reductions decides which kernels an image has.

$(patsubst %,$(BUILD)/kernels/%.fatbin,f16 bf16 f32 f64 i32 i64 u8): kernels/reductions.def

# The sources for NVRTC, as cudev_kernel_headers in kernels/kernels.h describes them.

KERNEL_HEADERS := $(sort $(wildcard kernels/*.cuh kernels/*/*.cuh kernels/*.h)) kernels/reductions.def \
                  src/base/dtype.h src/base/integers.h

$(BUILD)/kernels/headers.bin: $(KERNEL_HEADERS)
	@mkdir -p $(@D)
	@{ for file in $^; do printf '%s\0' "$${file#src/}" && cat "$$file" && printf '\0' || exit; done; printf '\0'; } >$@

$(BUILD)/objects/kernels/images.o: $(KERNELS)/headers.bin
