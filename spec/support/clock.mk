# A wall clock that steps, for specs to preload. It goes into programs that have no sanitizer's runtime.

SPEC_PROGRAMS += $(BUILD)/support/clock.so

$(BUILD)/support/clock.so: spec/support/clock.c
	@mkdir -p $(@D) && echo 'CC   $<'
	@$(filter-out $(SANITIZE),$(COMPILE)) -shared $< -ldl -o $@
