local compute = require("spec.support.compute")
local cudev = require("cudev")
local helper = require("spec.support.helper")

local fails, raises = compute.fails, compute.raises
local attributes_file, traits_file = helper.shared("device_attrs.tsv"), helper.shared("arch_traits.tsv")

local function ordinals(devices)
  local list = {}
  for i, device in ipairs(devices) do
    list[i] = device.ordinal
  end
  return list
end

local function use_gpus(gpus)
  for i, gpu in ipairs(gpus) do
    gpu.uuid, gpu.name = gpu.uuid or ("GPU-%08x"):format(i), "Test GPU"
  end
  helper.use({ format = 1, gpus = gpus })
end

local function lua_type(row) return ({ bool = "boolean", enum = "string" })[row.type:sub(1, 4)] or "number" end

for _, backend in ipairs(helper.backends) do
  describe("a device on the " .. backend.name .. " backend", function()
    local it = helper.needing("gpu", backend.available)
    local it_with_attributes = helper.needing("public-data", attributes_file, it)
    local device
    setup(function()
      helper.use(backend.machine)
      device = backend.available and assert(cudev.device(backend.ordinal or 0))
    end)
    teardown(compute.finish)

    it("is found by ordinal, UUID, prefix, PCI location, snapshot entry or itself", function()
      local uuid, location = device:uuid(), device:pci()
      assert.equal(backend.name, cudev.backend())
      for _, key in ipairs({
        device.ordinal,
        tostring(device.ordinal),
        uuid,
        uuid:upper(),
        uuid:sub(1, 12),
        uuid:sub(5, 12),
        { uuid = uuid },
        device,
      }) do
        assert.equal(device, cudev.device(key))
        assert.is_true(device:equals(key))
      end
      assert.equal(device, cudev.device(location))
      assert.equal(device, cudev.device(tostring(location)))
      assert.equal(location.bus, device:attr("pci_bus_id"))
    end)

    it("works as a table key, and shows its ordinal and name", function()
      local names = { [device] = device:name() }
      collectgarbage()
      assert.equal(device:get_name(), names[cudev.device(device:get())])
      assert.equal(("Device %d (%s)"):format(device.ordinal, device:name()), tostring(device))
      assert.is_false(device:equals(99))
    end)

    it("tells its free and total memory", function()
      local free, total = device:memory()
      assert.is_true(total > 1 << 28 and (free or 0) <= total)
    end)

    it("is listed in devices and properties", function()
      local properties, position = cudev.properties(), device.ordinal + 1
      assert.equal(device, cudev.devices()[position])
      assert.same({ cudev.device_count(), cudev.device_count() }, { properties.num_devices, #cudev.devices() })
      assert.equal(device:attr("multiprocessor_count"), properties.num_multiprocessors[position])
      assert.equal(device:attr("max_threads_per_multiprocessor"), properties.num_threads_per_multiprocessor[position])
      assert.same({}, cudev.devices({ min_cc = "99.0" }))
    end)

    it("has typed attributes, by either name", function()
      assert.same({ 32, 32 }, { device:attr("warp_size"), device:attr("cudaDevAttrWarpSize") })
      assert.is_true(device:attr("concurrent_kernels"))
      assert.is_string(device:attr("compute_mode"))
    end)

    it_with_attributes("gives each attribute of device_attrs.tsv its type, or nil", function()
      local all = device:attrs()
      for _, row in ipairs(helper.tsv(attributes_file)) do
        local value = device:attr(row.name)
        assert.is_true(value == nil or type(value) == lua_type(row), row.name)
        assert.same({ value, value }, { device:attr(row.enum), all[row.name] }, row.name)
        all[row.name] = nil
      end
      assert.same({}, all)
    end)

    it("has 26 traits that equal its attributes", function()
      local all, compared = device:attrs(), 0
      all.compute_capability = 10 * all.compute_capability_major + all.compute_capability_minor
      for name, trait in pairs(device:arch_traits()) do
        if all[name] ~= nil then
          assert.equal(all[name], trait, name)
          compared = compared + 1
        end
      end
      assert.equal(26, compared)
    end)

    it("is not its own peer", function()
      assert.is_false(device:has_peer_access_to(device))
      assert.same(ordinals(device:peers()), ordinals(device:get_peers()))
    end)

    it("says which libraries can be used", function()
      for _, name in ipairs({ "cuda", "cudart", "cublas", "cusparse", "nvrtc" }) do
        local interface = cudev.interface(name)
        assert.equal(backend.name == "cuda", cudev.has(name), name)
        assert.equal(cudev.has(name), interface ~= nil)
        if interface then
          assert.same({ name, "userdata" }, { interface.name, type(interface.handle) })
          assert.matches("^%d+%.%d+", interface.version)
        end
      end
      assert.equal(cudev.has("nvml"), cudev.interface("nvml") ~= nil)
      raises('did you mean "cublas"', cudev.has, "cublass")
      assert.matches("^spec/compute/device_spec.lua:", (select(2, pcall(function() print(cudev.has("cublass")) end))))
    end)

    it("explains a lookup that fails", function()
      local range = "the ordinals are 0 to " .. cudev.device_count() - 1
      fails("NO_DEVICE", range, cudev.device(cudev.device_count()))
      fails("NO_DEVICE", range, cudev.device(-1))
      fails("NO_DEVICE", range, cudev.device(1 << 32))
      fails("NO_DEVICE", "GPU-nothing", cudev.device("GPU-nothing"))
      fails("NO_DEVICE", "no device", cudev.device(""))
      fails("NO_DEVICE", "abcd:ff:1f.7", cudev.device("abcd:ff:1f.7"))
      fails("BAD_INPUT", "the bus", cudev.device("0000:100:00.0"))
    end)

    it("raises on a caller's mistake", function()
      raises('did you mean "multiprocessor_count"', device.attr, device, "multiprocesor_count")
      raises('did you mean "cudaDevAttrWarpSize"', device.attr, device, "cudaDevAttrWrapSize")
      raises("an ordinal", cudev.device, true)
      raises("an ordinal", cudev.device, {})
      raises("integer", cudev.device, 0.5)
      raises("min_cc", cudev.devices, { mincc = 8 })
      raises("NO_DEVICE", device.has_peer_access_to, device, 99)
    end)
  end)
end

describe("the devices of a replayed machine", function()
  local it_with_attributes = helper.needing("public-data", attributes_file, it)
  teardown(compute.finish)

  it_with_attributes("keep all 124 attributes apart, under the numbers of device_attrs.tsv", function()
    local rows, attrs = helper.tsv(attributes_file), {}
    local words = {
      cudaComputeMode = "exclusive_process",
      cudaGPUDirectRDMAWritesOrdering = "owner",
      cudaDeviceNumaConfig = "numa_node",
    }
    for i, row in ipairs(rows) do
      attrs[row.name] = ({ boolean = i % 3 == 0, string = words[row.type:sub(6)], number = 1000 + i })[lua_type(row)]
      assert.equal(tonumber(row.number), (require("cudev.core").encode_attribute(row.name, 0)))
    end
    use_gpus({ { attrs = attrs } })
    assert.equal(124, #rows)
    assert.same(attrs, cudev.device(0):attrs())
  end)

  it("are not found by a UUID that starts with the digits of an ordinal", function()
    use_gpus({ { uuid = "GPU-1234abcd" }, { uuid = "GPU-2034abcd" } })
    assert.same({ 1, 0, 1 }, { cudev.device("1").ordinal, cudev.device("1234").ordinal, cudev.device("GPU-2").ordinal })
    fails("NO_DEVICE", "there is no device 2", cudev.device("2"))
  end)

  it("make up nothing that the file leaves out", function()
    use_gpus({ {}, { compute_capability = "8.6" } })
    local bare = cudev.device(0)
    assert.same({}, { bare:pci(), bare:attr("warp_size"), bare:attr("multiprocessor_count"), bare:memory() })
    fails("UNSUPPORTED", "unknown", bare:arch_traits())
    assert.same(
      { 1536 },
      { cudev.device(1):attr("max_threads_per_multiprocessor"), cudev.device(1):attr("l2_cache_size") }
    )
    assert.same({}, bare:peers())
  end)

  it("are found from a snapshot, and filtered by capability", function()
    helper.use("workstation")
    assert.equal("NVIDIA RTX A6000", cudev.device(cudev.snapshot().gpus[3]):name())
    assert.same({ 1 }, ordinals(cudev.devices({ min_cc = "8.9" })))
    assert.same({ 0, 1, 2 }, ordinals(cudev.devices({ min_cc = "sm_86" })))
    assert.same({ 28, 128, 84 }, cudev.properties().num_multiprocessors)
    fails("BAD_INPUT", "fits 3 devices", cudev.device("GPU-"))
  end)

  it("have as the largest the first of the most multiprocessors that is not prohibited", function()
    use_gpus({
      { multiprocessors = 10 },
      { multiprocessors = 99, compute_mode = "prohibited" },
      { multiprocessors = 40 },
      { multiprocessors = 40 },
    })
    assert.equal(2, cudev.max_multiprocessor_device().ordinal)
    fails("NO_DEVICE", "prohibited", cudev.manager(1))
  end)

  it("take their peers from the links", function()
    helper.use("dgx1-v100")
    assert.same({ 1, 2, 3, 4 }, ordinals(cudev.device(0):peers()))
    assert.is_true(cudev.device(0):has_peer_access_to(4))
    assert.is_false(cudev.device(0):has_peer_access_to(cudev.device(5)))
  end)

  it("have no peers among MIG slices, which shift the ordinals of the rest", function()
    local sliced = { mig = { { uuid = "MIG-1" }, { uuid = "MIG-2" } } }
    local gpus = { {}, sliced, {} }
    for i, gpu in ipairs(gpus) do
      gpu.uuid, gpu.name = "GPU-" .. i, "Test GPU"
    end
    helper.use({
      format = 1,
      gpus = gpus,
      links = { { "X", "NV2", "NV2" }, { "NV2", "X", "NV2" }, { "NV2", "NV2", "X" } },
    })
    local peers = {}
    for i, device in ipairs(cudev.devices()) do
      peers[i] = ordinals(device:peers())
    end
    assert.same({ { 3 }, {}, {}, { 0 } }, peers)
  end)

  it("take memory in proportion to their MIG slices", function()
    local child = helper.lua([[
      collectgarbage("stop")
      for _, count in ipairs({ 20, 200 }) do
        local gpus = {}
        for i = 1, count do
          gpus[i] = { uuid = "GPU-" .. i, name = "a", mig = {} }
          for slice = 1, 7 do
            gpus[i].mig[slice] = { uuid = ("MIG-%d-%d"):format(i, slice) }
          end
        end
        assert(cudev.replay("mig-a100"))
        local before = collectgarbage("count")
        assert(cudev.replay({ format = 1, gpus = gpus }) and cudev.device_count() == 7 * count)
        print(collectgarbage("count") - before)
      end
    ]])
    local small, large = child.stdout:match("(%S+)\n(%S+)")
    assert.is_true(tonumber(large) < 12 * tonumber(small), child.stdout .. child.stderr)
  end)

  it("are none where it has no GPU", function()
    use_gpus({})
    assert.same({ 0, {}, 0 }, { cudev.device_count(), cudev.devices(), cudev.properties().num_devices })
    fails("NO_DEVICE", "no visible GPU", cudev.device(0))
    fails("NO_DEVICE", "no visible GPU", cudev.manager())
  end)

  it("cannot be used once the machine has changed", function()
    helper.use("dgx-a100")
    local stale = cudev.device(7)
    helper.use("workstation")
    raises("no longer in use", stale.name, stale)
    assert.matches("no longer in use", tostring(stale))
  end)
end)

describe("architecture traits", function()
  local it_with_traits = helper.needing("public-data", traits_file, it)
  teardown(compute.finish)

  it_with_traits("equal every row of arch_traits.tsv", function()
    local rows = helper.tsv(traits_file)
    assert.equal(25, #rows)
    for _, row in ipairs(rows) do
      local count = 0
      for name, value in pairs(cudev.arch_traits(row.arch)) do
        assert.equal(tonumber(row[name]), ({ [true] = 1, [false] = 0 })[value] or value, row.arch .. " " .. name)
        count = count + 1
      end
      assert.equal(35, count)
    end
  end)

  it("have flags as booleans", function()
    local hopper, turing = cudev.arch_traits("sm_90"), cudev.arch_traits(7.5)
    assert.same(
      { true, false, 2048 },
      { hopper.tma_supported, turing.tma_supported, hopper.max_threads_per_multiprocessor }
    )
    assert.equal(9000000, cudev.arch_traits("sm_90a").arch_id)
  end)

  it("come from the live attributes of a newer chip", function()
    use_gpus({ { compute_capability = "15.0", attrs = { warp_size = 32, max_threads_per_multiprocessor = 4096 } } })
    local traits = cudev.device(0):arch_traits()
    assert.same(
      { 150, 128, true },
      { traits.compute_capability, traits.max_warps_per_multiprocessor, traits.tma_supported }
    )
    fails("UNSUPPORTED", "sm_150", cudev.arch_traits("sm_150"))
    raises("bad architecture", cudev.arch_traits, "hopper")
  end)
end)
