# A build of the module for spec/faults/fault_spec.lua, in which the linker sends these calls through inject.c.

FAULT_WRAPPED := malloc calloc realloc strdup free mmap munmap tsearch newlocale freelocale fopen opendir open_memstream \
                 cudev_replay_new
SPEC_PROGRAMS += $(BUILD)/faults/cudev/core.so

$(BUILD)/faults/cudev/core.so: $(MODULE_OBJECTS) $(BUILD)/objects/spec/faults/inject.o
	@mkdir -p $(@D) && echo 'LINK $@'
	@$(CC) $(CFLAGS) $(SANITIZE) $(LDFLAGS) -shared -Wl,-z,nodelete $(FAULT_WRAPPED:%=-Wl,--wrap=%) $^ $(LIBS) -o $@

-include $(BUILD)/objects/spec/faults/inject.d
