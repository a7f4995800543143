# What spec/jobs/crash_spec.lua preloads. It goes into programs that have no sanitizer's runtime.

SPEC_PROGRAMS += $(BUILD)/support/crash.so

$(BUILD)/support/crash.so: spec/jobs/crash.c
	@mkdir -p $(@D) && echo 'CC   $<'
	@$(filter-out $(SANITIZE),$(COMPILE)) -shared $< -ldl -o $@
