-- Inputs that broke one of the invariants that `make fuzz` checks, or took more than linear time or memory.

local core = require("cudev.core")
local helper = require("spec.support.helper")

describe("a ledger record of a newer format", function()
  local function records_with_until(value)
    local folder = helper.folder("ledger")
    helper.write_to(folder .. "/record", ("cudev-ledger=2\ngpus=GPU-a\nuntil=%s\n"):format(value))
    return #assert(core.read_ledger(folder))
  end

  it("does not hold its GPUs for ever through an end that cannot be read", function()
    assert.equal(1, records_with_until((os.time() + 3600) * 1000000))
    assert.equal(0, records_with_until("9999999999999999900"))
    assert.equal(0, records_with_until("9999999999999999x"))
  end)
end)

describe("a Matrix Market file", function()
  it("is refused when repeated entries add up to infinity", function()
    local path = helper.write("%%MatrixMarket matrix coordinate real general\n1 1 2\n1 1 1e308\n1 1 1e308\n")
    local matrix, message, code = helper.backends.replay.open():load_matrix(path)
    assert.is_nil(matrix)
    assert.equal("BAD_INPUT", code)
    assert.matches("line 4: .* not a finite number", message)
  end)
end)

describe("a dump", function()
  local function import_gpu(body)
    local text = "<nvidia_smi_log><gpu>" .. body .. "</gpu></nvidia_smi_log>"
    return require("cudev.machine.import").from_texts({ { name = "dump", text = text } }).gpus[1]
  end

  it("is read quickly however long an element's name is", function()
    local reasons = "<%s/><clocks_event_reason_hw_slowdown>Active</clocks_event_reason_hw_slowdown>"
    local started = os.clock()
    local gpu = import_gpu("<clocks_event_reasons>" .. reasons:format(("_hw_"):rep(30000)) .. "</clocks_event_reasons>")
    assert.is_true(gpu.hardware_slowdown)
    assert.is_true(os.clock() - started < 2)
  end)

  it("puts a process on one slice, though several have its instance", function()
    local slices = "<mig_devices><mig_device/><mig_device/></mig_devices>"
    local gpu = import_gpu(slices .. "<processes><process_info/></processes>")
    assert.same({ 1, 0 }, { #gpu.mig[1].processes, #gpu.mig[2].processes })
  end)
end)
