# `make check` fails on any finding of the formatter, the linters or the type checker. LUALS and STYLUA are the paths
# of lua-language-server and stylua. Each part is a target too, as is one file's lint: `make tidy/src/core/probe/pci.c`.

LUALS ?= lua-language-server
STYLUA ?= stylua
CHECKED_LUA := lua scripts tools examples bench spec scripts/cudev
CHECKED_C := $(sort $(shell find src kernels spec examples bench -name '*.[ch]' -o -name '*.cu' -o -name '*.cuh'))
TIDY_TARGETS := $(addprefix tidy/,$(filter %.c,$(CHECKED_C)))

.PHONY: check check-format check-tidy check-cuda check-lua check-types $(TIDY_TARGETS)
check: check-format check-lua check-types check-tidy check-cuda

check-format:
	@echo 'FORMAT' && clang-format --dry-run -Werror $(CHECKED_C) && $(STYLUA) --check $(CHECKED_LUA)

check-tidy: $(TIDY_TARGETS)

# Even with --quiet it counts the warnings that it hid in system headers, so it is heard only when it fails.
$(TIDY_TARGETS): tidy/%: $(BUILD)/config.h
	@echo 'TIDY $*'
	@found=$$(clang-tidy --quiet $* -- $(SOURCE_FLAGS) $(TIDY_FLAGS) 2>&1) || { printf '%s\n' "$$found" >&2; exit 1; }

tidy/src/host/open.c: $(BUILD)/modules.inc
tidy/examples/embed.c: private TIDY_FLAGS = \
    $(if $(wildcard $(TOOLKIT_HOME)/include/cublas_v2.h),-DWITH_CUDA -isystem $(TOOLKIT_HOME)/include)

# clang 14 cannot parse CUDA 13, so nvcc's own warnings stand in for clang-tidy.
check-cuda:
	@$(if $(TOOLKIT_NVCC),:,echo 'No CUDA toolkit (nvcc) was found: the kernels cannot be checked.' >&2; exit 1)
	@$(MAKE) -s WERROR=1 $(IMAGES) $(BUILD)/bench/peers.so

check-lua:
	@echo 'LUACHECK' && luacheck --quiet $(CHECKED_LUA) *.rockspec

# Some releases exit with 0 whatever they find, so the verdict is read as well. .luarc.json says what is checked.
check-types:
	@echo 'TYPES' && mkdir -p $(BUILD)/luals
	@$(LUALS) --check=. --checklevel=Warning --check_format=pretty --locale=en-us \
	    --logpath=$(abspath $(BUILD))/luals --metapath=$(abspath $(BUILD))/luals/meta >$(BUILD)/luals/report 2>&1 \
	    && grep -q 'no problems found' $(BUILD)/luals/report || { cat $(BUILD)/luals/report >&2; exit 1; }
