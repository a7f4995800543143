# The cap's fake driver and its clients. None is sanitized: a sanitizer's runtime is not what they are to test.

CAP_SPEC := $(BUILD)/spec/cap
CAP_SPEC_COMPILE = $(CAP_COMPILE) -Wno-unused-parameter -pthread
CAP_SPEC_HEADERS := $(wildcard spec/cap/*.h spec/cap/fake/*.h) src/cap/cuda/api.h src/backend/nvml/nvml_api.h
SPEC_PROGRAMS += $(addprefix $(CAP_SPEC)/,gnu/libcuda.so.1 sysv/libcuda.so.1 old/libcuda.so.1 client client-plt client-no-plt unknown) \
                 $(if $(TOOLKIT_NVCC),$(CAP_SPEC)/runtime)

# One for each kind of hash table, and one from before CUDA 11.4. The second lacks what came with CUDA 12.8.
CAP_FAKE_HIDES_sysv := cuStreamGetDevice;
CAP_FAKE_HIDES_old := cuDeviceGetUuid_v2;
CAP_FAKE_OBJECTS := $(patsubst spec/cap/%.c,$(CAP_SPEC)/%.o,$(wildcard spec/cap/fake/*.c))

$(CAP_FAKE_OBJECTS): $(CAP_SPEC)/%.o: spec/cap/%.c $(CAP_SPEC_HEADERS)
	@mkdir -p $(@D) && echo 'CC   $<'
	@$(CAP_SPEC_COMPILE) -c $< -o $@

$(CAP_SPEC)/%/libcuda.so.1: $(CAP_FAKE_OBJECTS)
	@mkdir -p $(@D) && echo 'LINK $@' && echo '{ local: enter; $(CAP_FAKE_HIDES_$*) };' >$@.map
	@$(CAP_SPEC_COMPILE) -shared -Wl,-Bsymbolic,-soname,libcuda.so.1,--version-script=$@.map \
	    -Wl,--hash-style=$(if $(filter sysv,$*),sysv,gnu) $^ -ldl -o $@

$(CAP_SPEC)/client: spec/cap/client.c $(CAP_SPEC_HEADERS)
	@mkdir -p $(@D) && echo 'CC   $@'
	@$(CAP_SPEC_COMPILE) $< -ldl -o $@

$(CAP_SPEC)/client-plt $(CAP_SPEC)/client-no-plt: $(CAP_SPEC)/client-%: spec/cap/client.c $(CAP_SPEC)/gnu/libcuda.so.1
	@echo 'CC   $@'
	@$(CAP_SPEC_COMPILE) -DLINKED -f$* $^ -ldl -o $@

$(CAP_SPEC)/unknown: spec/cap/unknown.c $(CAP_SPEC)/gnu/libcuda.so.1
	@echo 'CC   $@'
	@$(CAP_SPEC_COMPILE) $^ -o $@

$(CAP_SPEC)/runtime: spec/cap/runtime.cu $(BUILD)/config.mk
	@mkdir -p $(@D) && echo 'NVCC $@'
	@$(TOOLKIT_NVCC) -std=c++17 $(GENCODE) -cudart static $< -o $@

# The gate's stubs are written for each processor, so those of arm64 are run under qemu.
CAP_ARM_CC := $(shell command -v aarch64-linux-gnu-gcc)
SPEC_PROGRAMS += $(if $(and $(CAP_ARM_CC),$(CAP_OWN_LIBC),$(if $(SANITIZE),,plain)),cap-arm64)

.PHONY: cap-arm64
cap-arm64:
	@$(MAKE) -s BUILD=$(BUILD)/arm64 CC=$(CAP_ARM_CC) NVCC= $(addprefix $(BUILD)/arm64/,cudev/cap.so spec/cap/unknown)
