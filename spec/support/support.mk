# The fake drivers. "old" and "new" lack the calls that an old and a future driver lack; "bare" has no NVML.

FAKE_HIDES_old := *MemoryInfo_v2; *Processes_v3; *MPS*; *TemperatureV; *EventReasons; *NumGpuCores; *Mig*; *RemoteDeviceType; *RemappedRows; *CudaDriverVersion_v2; *NumaNodeId; *FabricInfoV; *InstanceId;
FAKE_HIDES_new := nvmlDeviceGetMemoryInfo; *Processes_v2; nvmlDeviceGetTemperature; *ThrottleReasons; nvmlSystemGetCudaDriverVersion;
SPEC_PROGRAMS += $(patsubst %,$(BUILD)/fake/%/libnvidia-ml.so.1,usual old new) $(BUILD)/fake/bare/libcuda.so.1
FAKE_HEADERS := spec/support/fake.h $(wildcard src/backend/*/*_api.h kernels/*.h)

$(BUILD)/fake/%/libnvidia-ml.so.1: spec/support/fake_nvml.c $(FAKE_HEADERS)
	@mkdir -p $(@D) && echo 'CC   $@' && echo '{ local: serve; $(FAKE_HIDES_$*) };' >$@.map
	@$(COMPILE) -Wno-missing-prototypes -shared -Wl,--version-script=$@.map $< -o $@

$(BUILD)/fake/bare/libcuda.so.1: spec/support/fake_cuda.c $(FAKE_HEADERS)
	@mkdir -p $(@D) && echo 'CC   $@'
	@$(COMPILE) -Wno-missing-prototypes -shared $< -o $@
