# `make install`, `uninstall`, `dist` and `rock`; `make test-package` tries every way of installing.

PREFIX ?= /usr/local
DIST := cudev-$(VERSION)
GENERATED := $(addprefix $(BUILD)/package/,cudev.1 completion.bash)

# The folders travel in the environment, where a space or a quote in one needs no escaping.
export PREFIX DESTDIR LUADIR CMODDIR BINDIR

.PHONY: install install-module uninstall dist rock test-package
install: all $(GENERATED)
	@LUA='$(LUA)' VERSION=$(VERSION) tools/install all $(BUILD)

# What a rock holds: the module, the cap's library and the command.
install-module: module
	@LUA='$(LUA)' tools/install module $(BUILD)

uninstall:
	@tools/install remove

$(GENERATED): tools/package.lua $(LUA_SOURCES) $(BUILD)/cudev/core.so
	@mkdir -p $(@D) && echo 'GEN  $@'
	@eval "$$($(MAKE) -s env)" && $(LUA) $< $(@F) >$@

dist:
	@git ls-files --error-unmatch Makefile >/dev/null
	@git ls-files -z | tar --create --gzip --file $(DIST).tar.gz --owner=0 --group=0 --numeric-owner \
	    --transform 'flags=rh;s,^,$(DIST)/,' --null --files-from -
	@echo $(DIST).tar.gz

# A source rock is a zip of the rockspec and its source. `luarocks pack` makes the same, but only from an absolute URL.
rock: dist
	@rm -f $(DIST)-1.src.rock && zip -q $(DIST)-1.src.rock $(DIST)-1.rockspec $(DIST).tar.gz
	@echo $(DIST)-1.src.rock

test-package:
	@tools/setup run
	@tools/setup package
	@$(MAKE) rock
	@tools/test-package $(VERSION)
