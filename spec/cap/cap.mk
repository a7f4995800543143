# The cap's fake driver and its clients. None is sanitized: a sanitizer's runtime is not what they are to test.

CAP_SPEC := $(BUILD)/spec/cap
CAP_SPEC_COMPILE = $(CAP_COMPILE) -Wno-unused-parameter -pthread
CAP_SPEC_HEADERS := spec/cap/calls.h src/cap/driver_api.h
SPEC_PROGRAMS += $(addprefix $(CAP_SPEC)/,gnu/libcuda.so.1 sysv/libcuda.so.1 client client-plt client-no-plt) \
                 $(if $(TOOLKIT_NVCC),$(CAP_SPEC)/runtime)

# One for each kind of hash table.
$(CAP_SPEC)/%/libcuda.so.1: spec/cap/fake_cuda.c $(CAP_SPEC_HEADERS)
	@mkdir -p $(@D) && echo 'CC   $@'
	@$(CAP_SPEC_COMPILE) -shared -Wl,-Bsymbolic,-soname,libcuda.so.1,--hash-style=$* $< -o $@

$(CAP_SPEC)/client: spec/cap/client.c $(CAP_SPEC_HEADERS)
	@mkdir -p $(@D) && echo 'CC   $@'
	@$(CAP_SPEC_COMPILE) $< -ldl -o $@

$(CAP_SPEC)/client-plt $(CAP_SPEC)/client-no-plt: $(CAP_SPEC)/client-%: spec/cap/client.c $(CAP_SPEC)/gnu/libcuda.so.1
	@echo 'CC   $@'
	@$(CAP_SPEC_COMPILE) -DLINKED -f$* $^ -ldl -o $@

$(CAP_SPEC)/runtime: spec/cap/runtime.cu $(BUILD)/config.mk
	@mkdir -p $(@D) && echo 'NVCC $@'
	@$(TOOLKIT_NVCC) -std=c++17 $(GENCODE) -cudart static $< -o $@
