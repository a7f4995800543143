-- Taking and giving back scratch memory, against the CUDA runtime and PyTorch. This is all the host's work, and a
-- virtual core's speed can halve from one second to the next, so the contenders take turns on one core.

local measure = require("bench.measure")
local peers = require("peers")
local processes = require("bench.processes")
local system = require("cudev.core").system

local TIMES = 1000

---@param m cudev.Manager
---@return number ours Seconds, as are the rest.
---@return number runtime
---@return number torch_by_name
---@return number torch_by_tensor
local function race(m)
  local pipe = processes.folder .. "/requests"
  assert(os.execute("mkfifo " .. pipe))
  local answers <close> = assert(io.popen(("python3 bench/torch_empty.py %d <%s"):format(TIMES, pipe)))
  local requests <close> = assert(io.open(pipe, "w"))
  local function pytorch(form)
    return function()
      assert(requests:write(form, "\n")):flush()
      return assert(answers:read("n"), "the benchmark needs python3 with PyTorch")
    end
  end
  local loop = measure.timed(function()
    for _ = 1, TIMES do
      local _ <close> = m:scratch(1 << 18, "f32")
    end
  end)
  return measure.race(
    300,
    function() return loop() / TIMES end,
    function() return (peers.malloc_async(1 << 20, TIMES)) end,
    pytorch("name"),
    pytorch("tensor")
  )
end

---@param m cudev.Manager
return function(m)
  local allowed = assert(system.allowed_cpus())
  assert(system.pin_to_cpus({ allowed[#allowed] }))
  local ours, runtime, by_name, by_tensor = race(m)
  assert(system.pin_to_cpus(allowed))

  measure.table("Taking and giving back 1 MiB", "work", "ns", "cudev is so many times as fast", "target")
  measure.row("`m:scratch` and close, from Lua", ("%.0f"):format(ours * 1e9), "", "")
  measure.row(
    "`cudaMallocAsync` and `cudaFreeAsync`, from C",
    ("%.0f"):format(runtime * 1e9),
    measure.judge(runtime >= ours, "%.1f", runtime / ours),
    "1"
  )
  for _, peer in ipairs({ { '"cuda"', by_name }, { "x.device", by_tensor } }) do
    local device, seconds = table.unpack(peer)
    measure.row(
      ("`torch.empty(n, device=%s)`"):format(device),
      ("%.0f"):format(seconds * 1e9),
      ("%.1f"):format(seconds / ours),
      ""
    )
  end
end
