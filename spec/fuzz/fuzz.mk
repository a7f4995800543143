# `make fuzz` feeds each parser mutated inputs for FUZZ_SECONDS, and fails on the first that breaks an invariant.
# TARGETS="pci units" picks some. Logs, corpora and the inputs that failed are kept in $(FUZZ).

FUZZ := $(BUILD)/fuzz
FUZZ_SECONDS ?= 600
FUZZ_SEED ?= 1
FUZZ_C := pci visible npy_header matrix_market record
FUZZ_LUA := machine xml_import link_import list_import status commands trace units times safetensors
FUZZ_COMPILE = clang $(SOURCE_FLAGS) $(WARNINGS) -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all
FUZZ_SOURCES := $(wildcard src/base/*.c src/core/formats/*.c src/core/memory/*.c) src/core/compute/sparse.c \
                src/core/probe/pci.c src/core/probe/visible.c src/core/ledger/record.c
FUZZ_OBJECTS := $(FUZZ_SOURCES:%.c=$(FUZZ)/objects/%.o)

.PHONY: fuzz $(addprefix fuzz-,$(FUZZ_C) $(FUZZ_LUA))
fuzz:
	@tools/setup fuzz
	@$(MAKE) $(addprefix fuzz-,$(or $(TARGETS),$(FUZZ_C) $(FUZZ_LUA)))

$(FUZZ)/objects/%.o: %.c $(BUILD)/config.h
	@mkdir -p $(@D) && echo 'CC   $<'
	@$(FUZZ_COMPILE) -fsanitize=fuzzer-no-link -MMD -MP -c $< -o $@

$(FUZZ)/core.a: $(FUZZ_OBJECTS)
	@echo 'AR   $@' && rm -f $@ && $(AR) qcs $@ $^

$(FUZZ_C:%=$(FUZZ)/%): $(FUZZ)/%: spec/fuzz/%.c spec/fuzz/fuzz.h $(FUZZ)/core.a
	@echo 'LINK $@'
	@$(FUZZ_COMPILE) -fsanitize=fuzzer $< $(FUZZ)/core.a $(LIBS) -o $@

$(FUZZ_C:%=fuzz-%): fuzz-%: $(FUZZ)/%
	@mkdir -p $<.corpus
	@$< -max_total_time=$(FUZZ_SECONDS) -seed=$(FUZZ_SEED) -max_len=4096 -timeout=60 -artifact_prefix=$<- \
	    $<.corpus spec/fuzz/seeds/$* >$<.log 2>&1 || { tail -n 60 $<.log >&2; exit 1; }
	@sed -n 's/^Done \([0-9]*\) runs in \([0-9]*\) .*/$*: \1 inputs in \2 s/p' $<.log

# No hook of Lua's can stop a loop in C, hence `timeout`.
$(FUZZ_LUA:%=fuzz-%): fuzz-%: module
	@mkdir -p $(FUZZ)
	@eval "$$($(MAKE) -s env)" && timeout -v $$(($(FUZZ_SECONDS) + 120)) \
	    $(LUA) spec/fuzz/run.lua $* $(FUZZ_SECONDS) $(FUZZ_SEED) $(FUZZ)/$*-input

-include $(FUZZ_OBJECTS:.o=.d)
