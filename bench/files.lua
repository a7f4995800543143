-- A large file that is in the page cache: `cudev stats` of it, and m:load against np.load with .cuda().

local cudev = require("cudev")
local json = require("dkjson")
local measure = require("bench.measure")
local processes = require("bench.processes")

local BYTES = 4 << 30

---@param expected number
---@param sum number
local function check_sum(expected, sum) assert(math.abs(sum - expected) < 1e-9 * expected, "the sums differ") end

---@param command string
---@return string
local function output_of(command)
  local pipe <close> = assert(io.popen(command))
  return pipe:read("a")
end

---@param path string
---@return number sum
local function generate(path)
  local m <close> = assert(cudev.manager(0))
  local data = assert(m:random(BYTES // 4, "f32", 1))
  data:save(path)
  return data:sum()
end

---@param path string
---@param sum number
---@return number seconds
local function time_load(path, sum)
  local m <close> = assert(cudev.manager(0))
  local loaded = assert(m:load(path))
  check_sum(sum, loaded:sum())
  loaded:close()
  return (measure.race(10, measure.timed(function() assert(m:load(path)):close() end)))
end

---@param work string
---@param seconds number
---@param result string
---@param target string
local function row(work, seconds, result, target) measure.row(work, ("%.0f"):format(seconds * 1e3), result, target) end

return function()
  assert(cudev.replay(nil))
  local path = os.tmpname()
  local _ <close> = setmetatable({}, { __close = function() os.remove(path) end })
  local sum = generate(path)
  local ours = time_load(path, sum)

  processes.new_ledger()
  check_sum(sum, json.decode(output_of("lua5.4 scripts/cudev stats --json " .. path)).sum)
  local run, times = processes.timed("cudev stats " .. path), {}
  for i = 1, 5 do
    times[i] = run()
  end
  local stats = measure.median(times)

  local seconds, total = output_of("python3 bench/numpy_peer.py " .. path):match("(%S+) (%S+)")
  local theirs = assert(tonumber(seconds), "the benchmark needs python3 with PyTorch")
  check_sum(sum, assert(tonumber(total)))

  local cores = #require("cudev.core").system.allowed_cpus()
  measure.table(("A cached file of 4 GiB, on %d cores"):format(cores), "work", "ms", "result", "target")
  row("`m:load`", ours, measure.judge(BYTES / ours >= 20e9, "%.1f GB/s", BYTES / ours / 1e9), "20")
  row("`np.load` and `.cuda()`", theirs, measure.judge(theirs >= 8 * ours, "%.1f times as long", theirs / ours), "8")
  row("`cudev stats`, the whole process", stats, measure.judge(stats < 0.7, "%.2f s", stats), "under 0.7")
end
