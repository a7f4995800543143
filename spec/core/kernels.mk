# The modules through which spec/core/compute reaches the grid planner and, where the toolkit has it, NVRTC.

GRID_OBJECT := $(BUILD)/objects/src/backend/cuda/grid.o
NVRTC_FLAGS = -isystem $(TOOLKIT_HOME)/include
SPEC_PROGRAMS += $(BUILD)/support/native_grid.so
SPEC_PROGRAMS += $(if $(wildcard $(TOOLKIT_HOME)/include/nvrtc.h),$(BUILD)/support/native_nvrtc.so)

$(BUILD)/support/native_nvrtc.so: private MODULE_FLAGS = \
    $(NVRTC_FLAGS) -L$(TOOLKIT_LIBDIR) -Wl,-rpath,$(TOOLKIT_LIBDIR) -lnvrtc -Wl,-z,nodelete
tidy/spec/core/native_nvrtc.c: private TIDY_FLAGS = $(NVRTC_FLAGS)

$(BUILD)/support/native_grid.so $(BUILD)/support/native_nvrtc.so: $(BUILD)/support/%.so: spec/core/%.c $(GRID_OBJECT)
	@mkdir -p $(@D) && echo 'CC   $<'
	@$(COMPILE) -shared $^ $(MODULE_FLAGS) $(LIBS) -o $@

# The kernels' rounding, on the CPU.
SPEC_PROGRAMS += $(BUILD)/support/native_rounding.so

$(BUILD)/support/native_rounding.so: spec/core/native_rounding.cu $(wildcard kernels/*.* kernels/*/*.cuh)
	@mkdir -p $(@D) && echo 'CXX  $<'
	@$(CXX) -std=c++17 -I. -Isrc $(LUA_CFLAGS) -Wall -Wextra -Wno-unknown-pragmas $(if $(WERROR),-Werror) $(CFLAGS) \
	    -frounding-math -ffp-contract=off $(SANITIZE) -fPIC -shared -x c++ $< -o $@
