# The library that enforces a cap, and the Lua module with which cudev keeps its accounts.

CAP_SOURCES := $(filter-out src/cap/account/binding.c,$(wildcard src/cap/*.c src/cap/*/*.c))

# The loader cannot start a sanitizer's runtime inside an audit library, so a sanitized build traps instead.
CAP_COMPILE = $(filter-out $(SANITIZE),$(COMPILE)) $(if $(SANITIZE),-fsanitize=undefined -fsanitize-undefined-trap-on-error)

# src/cap/support/libc.c says why it has a C library of its own. The flags keep the compiler, and glibc's headers,
# from calling what that lacks.
CAP_OWN_LIBC ?= $(filter x86_64-%,$(shell $(CC) -dumpmachine))
ifneq ($(CAP_OWN_LIBC),)
CAP_FLAGS := -ffreestanding -fno-lto -fno-stack-protector -U_FORTIFY_SOURCE -U_FILE_OFFSET_BITS -U_TIME_BITS -D__NO_INLINE__
CAP_LIBS := -nostdlib -Wl,-z,defs -lgcc
else
CAP_SOURCES := $(filter-out %/libc.c,$(CAP_SOURCES))
endif
CAP_OBJECTS := $(CAP_SOURCES:src/cap/%.c=$(BUILD)/cap-objects/%.o)

module: $(BUILD)/cudev/cap.so $(BUILD)/cudev/cap_account.so

$(BUILD)/cap-objects/%.o: src/cap/%.c tools/cap.mk
	@mkdir -p $(@D) && echo 'CC   $<'
	@$(CAP_COMPILE) $(CAP_FLAGS) -ftls-model=initial-exec -fvisibility=hidden -MMD -MP -c $< -o $@

$(BUILD)/cudev/cap.so: $(CAP_OBJECTS)
	@mkdir -p $(@D) && echo 'LINK $@'
	@$(CAP_COMPILE) $(CAP_FLAGS) $(LDFLAGS) -shared -Wl,-z,now $^ $(CAP_LIBS) -o $@

ACCOUNT_OBJECTS := $(patsubst %,$(BUILD)/objects/src/cap/account/%.o,file budget binding)

$(BUILD)/cudev/cap_account.so: $(filter-out %/budget.o,$(ACCOUNT_OBJECTS))
	@mkdir -p $(@D) && echo 'LINK $@'
	@$(CC) $(CFLAGS) $(SANITIZE) $(LDFLAGS) -shared $^ -o $@

# The replay backend keeps to a cap too.
$(BUILD)/cudev/core.so $(BUILD)/libcudev.a $(BUILD)/faults/cudev/core.so: $(filter-out %/binding.o,$(ACCOUNT_OBJECTS))

-include $(CAP_OBJECTS:.o=.d) $(ACCOUNT_OBJECTS:.o=.d)
