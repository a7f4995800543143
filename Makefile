# make            build the module and libcudev.a       make run      install what is missing, build, pick a GPU
# make test       the same set-up, then the specs       make bench    cudev beside its peers (needs a GPU)
# make -s env     exports for using this checkout       make install  to PREFIX, under DESTDIR; also uninstall, dist, rock
# docs/development.md has the rest. NVCC= builds with no kernels; CUDA_ARCHS="80 90" builds for other GPUs.

VERSION := 0.3.0
BUILD ?= build
LUA ?= lua5.4
CFLAGS ?= -O2 -g -fno-plt
MAKEFLAGS += --no-print-directory $(if $(filter 0,$(MAKELEVEL)),-j$(shell nproc))
.DELETE_ON_ERROR:
.DEFAULT_GOAL := all

ifneq ($(filter-out clean docs env uninstall dist,$(or $(MAKECMDGOALS),all)),)
$(shell VERSION=$(VERSION) $(if $(filter-out undefined,$(origin NVCC)),NVCC='$(NVCC)') CUDA_ARCHS='$(CUDA_ARCHS)' tools/configure $(BUILD))
include $(BUILD)/config.mk
endif

LUA_CFLAGS ?= $(shell pkg-config --cflags lua5.4)
LUA_LIBS ?= $(shell pkg-config --libs lua5.4)
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat-security $(if $(WERROR),-Werror)
SOURCE_FLAGS = -std=gnu11 -D_GNU_SOURCE -I. -Isrc -I$(BUILD) $(LUA_CFLAGS)
COMPILE = $(CC) $(SOURCE_FLAGS) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(SANITIZE) -fPIC
LIBS := -ldl -lpthread -lm
GENCODE = $(foreach arch,$(ARCHS),-gencode arch=compute_$(arch),code=sm_$(arch)) \
          -gencode arch=compute_$(firstword $(ARCHS)),code=compute_$(firstword $(ARCHS))

MODULE_SOURCES := $(shell find src/base src/backend src/core src/lua -name '*.c' | sort) kernels/images.c
MODULE_OBJECTS := $(MODULE_SOURCES:%.c=$(BUILD)/objects/%.o)
HOST_OBJECTS := $(patsubst %.c,$(BUILD)/objects/%.o,$(wildcard src/host/*.c))
SHIM_OBJECTS := $(patsubst %.c,$(BUILD)/objects/%.o,$(wildcard src/shim/*.c) src/base/spawn.c)
LUA_SOURCES := $(shell find lua/cudev -name '*.lua' | sort)
COMPILED := $(LUA_SOURCES:lua/%=$(BUILD)/cudev/compiled/%c)
# A sanitized build takes its kernels from the plain one.
KERNELS ?= $(BUILD)/kernels
IMAGES := $(if $(TOOLKIT_NVCC),$(patsubst %,$(KERNELS)/%.fatbin,f16 bf16 f32 f64 i32 i64 u8))

.PHONY: all module run env clean
all: module $(BUILD)/libcudev.a
	@$(if $(TOOLKIT_NVCC),:,echo 'No CUDA toolkit (nvcc) was found: cudev is built without its kernels.' >&2)

module: $(BUILD)/cudev/core.so $(BUILD)/cudev/shim $(BUILD)/relaunch.so $(COMPILED)

$(BUILD)/kernels/%.fatbin: $(wildcard kernels/*.cu kernels/*.cuh kernels/*/*.cuh kernels/*.h src/base/*.h) $(BUILD)/config.mk
	@mkdir -p $(@D) && echo 'NVCC $@'
	@$(TOOLKIT_NVCC) -std=c++17 -O3 -I. -Isrc $(if $(WERROR),-Werror all-warnings) $(NVCCFLAGS) $(GENCODE) \
	    -DELEMENT_TYPE=$* -fatbin kernels/kernels.cu -o $@

$(BUILD)/objects/%.o: %.c $(BUILD)/config.h
	@mkdir -p $(@D) && echo 'CC   $<'
	@$(COMPILE) $(OBJECT_FLAGS) -fvisibility=hidden -MMD -MP -c $< -o $@

$(BUILD)/objects/kernels/images.o: private OBJECT_FLAGS = -fno-lto -Wa,-I$(KERNELS)
$(BUILD)/objects/kernels/images.o: $(IMAGES)
$(BUILD)/objects/src/host/open.o: $(BUILD)/modules.inc

$(BUILD)/modules.inc: tools/embed.lua $(LUA_SOURCES)
	@$(LUA) $^ >$@

# For the command and its helpers, half of whose start would be compiling.
$(BUILD)/cudev/compiled/%c: lua/%
	@mkdir -p $(@D) && $(LUA) -e 'io.write(string.dump(assert(loadfile("$<"))))' >$@

# nodelete: a DLPack deleter, a fork handler or a thread stuck in the driver may outlive the Lua state.
$(BUILD)/cudev/core.so: $(MODULE_OBJECTS)
	@mkdir -p $(@D) && echo 'LINK $@'
	@$(CC) $(CFLAGS) $(SANITIZE) $(LDFLAGS) -shared -Wl,-z,nodelete $^ $(LIBS) -o $@

$(BUILD)/cudev/shim: $(SHIM_OBJECTS)
	@mkdir -p $(@D) && echo 'LINK $@'
	@$(CC) $(CFLAGS) $(SANITIZE) $(LDFLAGS) $^ -pthread -lrt -o $@

$(BUILD)/relaunch.so: $(BUILD)/objects/src/relaunch.o
	@$(CC) $(CFLAGS) $(SANITIZE) $(LDFLAGS) -shared $^ -o $@

$(BUILD)/libcudev.a: $(MODULE_OBJECTS) $(HOST_OBJECTS)
	@echo 'AR   $@' && rm -f $@ && $(AR) qcs $@ $^

run:
	@tools/setup run
	@$(MAKE) all
	@tools/first-run $(if $(TOOLKIT_NVCC),with-kernels)

env:
	@$(LUA) tools/env.lua "$$PWD" $(BUILD)

clean:
	rm -rf $(BUILD)

-include $(MODULE_OBJECTS:.o=.d) $(HOST_OBJECTS:.o=.d) $(SHIM_OBJECTS:.o=.d)
include $(sort $(wildcard tools/*.mk bench/*.mk spec/*/*.mk)) spec/spec.mk
