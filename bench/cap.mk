# The program that bench/cap.lua times.

bench: $(if $(TOOLKIT_NVCC),$(BUILD)/bench/cap)

$(BUILD)/bench/cap: bench/cap.cu $(BUILD)/config.mk
	@mkdir -p $(@D) && echo 'NVCC $@'
	@$(TOOLKIT_NVCC) -std=c++17 -O3 $(GENCODE) $< -o $@
