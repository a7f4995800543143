# `make bench`: cudev and its peers in one run. PARTS="commands host" runs only those.
# CCCL names a folder with another version of cub/, cuda/ and thrust/ than the toolkit's.

.PHONY: bench
bench:
	@tools/setup run
	@$(MAKE) module $(BUILD)/support/native.so $(if $(TOOLKIT_NVCC),$(BUILD)/bench/peers.so)
	@eval "$$($(MAKE) -s env)" && LUA_CPATH_5_4="$(BUILD)/bench/?.so;$$LUA_CPATH_5_4" $(LUA) bench/run.lua $(BUILD) $(PARTS)

$(BUILD)/bench/peers.so: bench/peers.cu $(BUILD)/config.mk
	@mkdir -p $(@D) && echo 'NVCC $@'
	@$(TOOLKIT_NVCC) -std=c++17 -O3 $(GENCODE) $(if $(WERROR),-Werror all-warnings) $(LUA_CFLAGS) $(CCCL:%=-I%) \
	    -shared -Xcompiler -fPIC $< -lcublas -lcusparse -Xlinker -rpath,$(TOOLKIT_LIBDIR) -o $@
