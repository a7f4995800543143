# The programs that bench/cap.lua and bench/pause.lua time.

CAP_BENCH_PROGRAMS := $(BUILD)/bench/cap $(BUILD)/bench/pause

bench: $(if $(TOOLKIT_NVCC),$(CAP_BENCH_PROGRAMS))

$(CAP_BENCH_PROGRAMS): $(BUILD)/bench/%: bench/%.cu $(BUILD)/config.mk
	@mkdir -p $(@D) && echo 'NVCC $@'
	@$(TOOLKIT_NVCC) -std=c++17 -O3 $(GENCODE) $< -ldl -o $@
