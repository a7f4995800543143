# The programs that spec/hosts/embed_spec.lua runs. One that this machine cannot build is left out, and its spec is pending.

HOSTS := $(BUILD)/hosts
THREAD_BUILD := $(BUILD)/thread-sanitized
if_runtime = $(if $(wildcard $(shell $(CC) -print-file-name=lib$1.so 2>/dev/null)),$2)

SPEC_PROGRAMS += $(HOSTS)/host $(HOSTS)/embed $(if $(wildcard $(TOOLKIT_HOME)/include/cublas_v2.h),$(HOSTS)/embed-cuda)
ifeq ($(SANITIZE),)
SPEC_PROGRAMS += $(call if_runtime,lsan,$(HOSTS)/host-leaks) $(call if_runtime,tsan,thread-sanitized-host)
endif

$(HOSTS)/host $(HOSTS)/host-leaks: spec/hosts/host.c
$(HOSTS)/embed $(HOSTS)/embed-cuda: examples/embed.c

# LeakSanitizer only replaces malloc, so it checks the library as it is shipped.
$(HOSTS)/host-leaks: private HOST_FLAGS = -fsanitize=leak
$(HOSTS)/embed-cuda: private HOST_FLAGS = -DWITH_CUDA -isystem $(TOOLKIT_HOME)/include \
    -L$(TOOLKIT_LIBDIR) -Wl,-rpath,$(TOOLKIT_LIBDIR) -lcudart -lcublas

$(addprefix $(HOSTS)/,host host-leaks embed embed-cuda): $(BUILD)/libcudev.a
	@mkdir -p $(@D) && echo 'LINK $@'
	@$(COMPILE) $(LDFLAGS) $(filter %.c,$^) $(BUILD)/libcudev.a $(HOST_FLAGS) $(LUA_LIBS) $(LIBS) -o $@

.PHONY: thread-sanitized-host
thread-sanitized-host:
	@$(MAKE) -s $(THREAD_BUILD)/hosts/host BUILD=$(THREAD_BUILD) NVCC= SANITIZE=-fsanitize=thread CFLAGS='-O1 -g1'
