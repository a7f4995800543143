# The library that enforces a cap, and the Lua module with which cudev keeps its accounts.

CAP_SOURCES := $(filter-out src/cap/binding.c,$(wildcard src/cap/*.c))
CAP_HEADERS := $(wildcard src/cap/*.h) src/base/symbols.h

# The loader cannot start a sanitizer's runtime inside an audit library, so a sanitized build traps instead.
CAP_COMPILE = $(filter-out $(SANITIZE),$(COMPILE)) $(if $(SANITIZE),-fsanitize=undefined -fsanitize-undefined-trap-on-error)

module: $(BUILD)/cudev/cap.so $(BUILD)/cudev/cap_account.so

$(BUILD)/cudev/cap.so: $(CAP_SOURCES) $(CAP_HEADERS)
	@mkdir -p $(@D) && echo 'LINK $@'
	@$(CAP_COMPILE) -fvisibility=hidden $(LDFLAGS) -shared -Wl,-z,now $(CAP_SOURCES) -pthread -o $@

$(BUILD)/cudev/cap_account.so: src/cap/binding.c src/cap/account.c $(CAP_HEADERS)
	@mkdir -p $(@D) && echo 'LINK $@'
	@$(COMPILE) -fvisibility=hidden $(LDFLAGS) -shared $(filter %.c,$^) -o $@
