-- A capped job that uses cudev on a replayed machine.

local cap = require("cudev.lease.cap")
local capped = require("spec.cap.capped")
local helper = require("spec.support.helper")
local machines = require("spec.support.machines")
local tables = require("cudev.util.tables")

describe("a cap on a replayed GPU", function()
  local path, machine
  before_each(function()
    path, machine = capped.account(1024, { machines.uuid(0) }), machines.file(machines.idle(2))
  end)

  local function start(code)
    local prelude = [[local function take(mib)
      local array, _, code = assert(cudev.manager(0)):scratch(mib << 20, "u8")
      print(code or "granted") io.flush()
      return array
    end ]]
    local env = tables.merge(cap.variables(path), { CUDEV_MACHINE = machine })
    return helper.start({ "lua5.4", "-l", "cudev", "-e", prelude .. code }, { env = env })
  end

  local function output(code)
    local child <close> = start(code)
    return child:wait().stdout .. child.stderr
  end

  it("refuses what would pass it, and refunds what is freed", function()
    local code = "take(2048) local held = take(600) take(600) held:close() cudev.collect() take(1000)"
    assert.equal("OUT_OF_MEMORY\ngranted\nOUT_OF_MEMORY\ngranted\n", output(code))
  end)

  it("is the device's size, but not the snapshot's", function()
    local code = "local held = take(256) local free, total = cudev.device(0):memory() "
      .. "print(free >> 20, total >> 20, cudev.snapshot().gpus[1].memory_total >> 30)"
    assert.equal("granted\n768\t1024\t80\n", output(code))
  end)

  it("is shared by the job's processes", function()
    local first <close> = start("local held = take(600) require('cudev.core').system.sleep(100)")
    assert.same({ "granted" }, capped.answers(first, 1))
    assert.equal("OUT_OF_MEMORY\ngranted\n", output("take(600) take(300)"))
    first:__close()
    assert.equal("granted\n", output("take(600)"))
  end)

  it(
    "refuses a GPU outside the lease",
    function() assert.matches("outside this job's lease\tNO_DEVICE\n$", output("print(cudev.manager(1))")) end
  )

  it("does not reach a machine that has none of the lease's GPUs", function()
    path = capped.account(1024)
    assert.equal("granted\n", output("take(2048)"))
  end)
end)
