# `make test` runs the specs; SPECS="spec/core/probe/pci_spec.lua" or any of busted's arguments picks some.
# `make test-sanitized` runs them under ASan and UBSan. Other files here add to SPEC_PROGRAMS.

SPEC_MODULES := $(patsubst spec/%.c,$(BUILD)/%.so,$(wildcard spec/support/native*.c))
SPEC_PROGRAMS += $(SPEC_MODULES)

.PHONY: test specs spec-programs test-sanitized
test:
	@tools/setup test
	@$(MAKE) specs

specs:
	@$(MAKE) all spec-programs
	@eval "$$($(MAKE) -s env)" && CUDEV_BUILD=$(abspath $(BUILD)) $(SPEC_PREFIX) $(LUA) spec/run.lua $(SPECS)

.SECONDEXPANSION:
spec-programs: $$(SPEC_PROGRAMS)

$(SPEC_MODULES): $(BUILD)/%.so: spec/%.c $(BUILD)/config.h
	@mkdir -p $(@D) && echo 'CC   $<'
	@$(COMPILE) -shared $< $(LIBS) -o $@

# The interpreter is not built with ASan, so its runtime is preloaded; spec/support/helper.lua keeps that from
# programs other than Lua. GCC 12's runtime guesses the bounds of a loaded library's thread-local data from its
# address, and the leak check crashes on a wrong guess: hence intercept_tls_get_addr=0.
test-sanitized: all spec-programs
	@$(MAKE) specs BUILD=$(BUILD)/sanitized KERNELS=$(BUILD)/kernels \
	    SANITIZE='-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer' \
	    SPEC_PREFIX='LD_PRELOAD=$(shell $(CC) -print-file-name=libasan.so) ASAN_OPTIONS=protect_shadow_gap=0:allocator_may_return_null=1:intercept_tls_get_addr=0'
