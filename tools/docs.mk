.PHONY: docs
docs:
	@$(MAKE) module
	$(LUA) tools/reference.lua >docs/api.md
	eval "$$($(MAKE) -s env)" && $(LUA) tools/top-picture.lua >docs/top.svg
	eval "$$($(MAKE) -s env)" && $(LUA) tools/day-picture.lua examples/day.csv >docs/day.svg
