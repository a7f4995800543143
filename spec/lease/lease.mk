# What spec/lease/lasting_spec.lua preloads.

SPEC_PROGRAMS += $(BUILD)/support/shims.so

$(BUILD)/support/shims.so: spec/lease/shims.c
	@mkdir -p $(@D) && echo 'CC   $<'
	@$(COMPILE) -shared $< $(LIBS) -o $@
