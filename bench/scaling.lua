-- Files and ledgers at a large size and at ten times that, as whole processes on replayed machines.

local cudev = require("cudev")
local json = require("dkjson")
local measure = require("bench.measure")
local processes = require("bench.processes")

---@param code string
---@return string command That runs it, with `cudev` loaded.
local function as_script(code) return "lua5.4 -l cudev " .. processes.write("script.lua", code) end

---@param gpus integer
---@param each integer Processes on every GPU.
---@return string path
local function machine_file(gpus, each)
  local machine = { format = 1, gpus = {} }
  for i = 1, gpus do
    machine.gpus[i] = { uuid = "GPU-" .. i, name = "a", memory_total = 1 << 36, memory_free = 1 << 35, processes = {} }
    for pid = 1, each do
      machine.gpus[i].processes[pid] = { pid = pid, name = "python", memory = 1 << 20 }
    end
  end
  return processes.write("machine.json", json.encode(machine))
end

---@param count integer
---@return string command
local function with_records(count)
  local ledger = require("cudev.lease.ledger")
  for i = 1, count do
    local record =
      { kind = "reservation", id = tostring(i), gpus = { "GPU-" .. i % 8 + 1 }, within = {}, share = 1, since = i }
    record["until"] = require("cudev.lease.records").now() + 600000000
    assert(ledger.publish(record --[[@as cudev.Record]])):leave()
  end
  return "cudev pick --dry-run --machine " .. machine_file(8, 0)
end

---As long as a real one, most of which is its table of clock rates: 26 KB a GPU.
---@param gpus integer
---@return string command
local function with_dump(gpus)
  local parts = {}
  for i = 1, gpus do
    local clocks = ("\t\t\t<supported_graphics_clock>1980 MHz</supported_graphics_clock>\n"):rep(410)
    parts[i] = ("<gpu><uuid>GPU-%d</uuid><supported_clocks>\n%s</supported_clocks></gpu>"):format(i, clocks)
  end
  return "cudev import "
    .. processes.write("dump.xml", "<nvidia_smi_log>" .. table.concat(parts) .. "</nvidia_smi_log>")
end

---@param count integer
---@return string command
local function with_shards(count)
  local line = '{"count":9,"nans":0,"infs":0,"sum":4.4123456789012345,"mean":0.49026063098902606,'
    .. '"var":0.083333333333333329,'
    .. '"min":0.012345678901234567,"max":0.98765432109876543,"argmin":%d,"argmax":%d,'
    .. '"shard":{"part":%d,"parts":%d,"input":"0123456789abcdef"}}\n'
  local paths = {}
  for part = 0, count - 1 do
    paths[part + 1] = processes.write(part .. ".json", line:format(9 * part + 1, 9 * part + 2, part, count))
  end
  return "cudev stats --merge " .. table.concat(paths, " ")
end

---@param count integer
---@return string command
local function with_array(count)
  local path = processes.folder .. "/a.npy"
  assert(cudev.manager()):random(count, "f32"):save(path)
  return "cudev stats --machine dgx-a100 " .. path
end

---@param slices integer Seven on each GPU.
---@return string command
local function with_slices(slices)
  local machine = { format = 1, gpus = {} }
  for i = 1, slices // 7 do
    local mig = {}
    for slice = 1, 7 do
      mig[slice] =
        { uuid = ("MIG-%d-%d"):format(i, slice), memory_total = 1 << 33, memory_free = 1 << 33, processes = {} }
    end
    machine.gpus[i] = { uuid = "GPU-" .. i, name = "a", mig = mig }
  end
  local path = processes.write("machine.json", json.encode(machine))
  return as_script(("assert(cudev.replay(%q) and cudev.device_count() == %d)"):format(path, slices))
end

---None of the arrays that are closed is large enough for those that follow.
---@param count integer
---@return string command
local function with_cached_blocks(count)
  return as_script(([[
    assert(cudev.replay("dgx-a100"))
    local m, arrays = assert(cudev.manager(2)), {}
    for _, bytes in ipairs({ 512, 768 }) do
      for i = 1, %d do
        arrays[i] = assert(m:zeros(bytes, "u8"))
      end
      for _, array in ipairs(arrays) do
        array:close()
      end
    end]]):format(count))
end

-- What, the smaller size, how to set it up, and the most seconds at each size where there is a target.
local CASES = {
  { "GPUs, in `pick`", 100, function(n) return "cudev pick --dry-run --machine " .. machine_file(n, 0) end },
  { "MIG slices, in `cudev.replay`", 700, with_slices },
  { "cached blocks, none of which fits", 2000, with_cached_blocks },
  { "processes, in `list`", 1000, function(n) return "cudev list --machine " .. machine_file(8, n // 8) end },
  {
    "GPUs with 10 processes each, in `top`",
    100,
    function(n) return "cudev top --machine " .. machine_file(n, 10) end,
  },
  { "the same, in `metrics`", 100, function(n) return "cudev metrics --machine " .. machine_file(n, 10) end },
  { "ledger records, in `pick`", 1000, with_records },
  { "GPUs of a dump, in `import`", 8, with_dump, { 0.1 } },
  { "shard files, in `stats --merge`", 1000, with_shards, { nil, 1 } },
  { "elements, in `stats` on the CPU", 1000000, with_array },
}

return function()
  assert(cudev.replay("dgx-a100"))
  measure.table("Growth with size", "of what", "n", "ms", "MiB", "ms at 10 n", "MiB at 10 n")
  local meter = processes.write(
    "meter.lua",
    [[local native = require("support.native")
    print(select(2, native.wait(native.spawn(arg, nil, "/dev/null", "/dev/null", "/dev/null"), true)))]]
  )
  for _, case in ipairs(CASES) do
    local cells, targets = { case[1], tostring(case[2]) }, case[4] or {}
    for i, size in ipairs({ case[2], 10 * case[2] }) do
      processes.new_ledger()
      local command, peak = case[3](size), processes.write("peak", "")
      local seconds = measure.median({ (processes.run(command)), (processes.run(command)), (processes.run(command)) })
      -- A child starts with its parent's peak, so a small process stands between.
      require("support.native").wait(
        processes.start(("lua5.4 %s %s"):format(meter, command:gsub("^cudev ", "lua5.4 scripts/cudev ")), peak),
        true
      )
      cells[#cells + 1] = measure.judge(seconds < (targets[i] or math.huge), "%.0f", seconds * 1e3)
      cells[#cells + 1] = ("%.0f"):format(tonumber(require("cudev.util.files").first_line(peak)) / 2 ^ 20)
    end
    measure.row(table.unpack(cells))
  end
  require("bench.matrix_market")(assert(cudev.manager()))
  cudev.shutdown()
end
