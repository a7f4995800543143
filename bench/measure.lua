-- Timing, and the report that every benchmark adds its rows to.

local measure = { now = require("cudev").now, missed = 0 }

---@param values number[]
---@return number
function measure.median(values)
  table.sort(values)
  return values[#values // 2 + 1]
end

---Runs the contenders in turns of ten calls, so that a drifting clock rate touches all alike.
---@param repeats integer
---@param ... fun(): number Each makes one call and returns its seconds.
---@return number ... Their medians.
function measure.race(repeats, ...)
  local contenders, times = { ... }, {}
  for _ = 1, math.ceil(repeats / 10) do
    for i, contender in ipairs(contenders) do
      times[i] = times[i] or {}
      contender() -- settles whatever the previous contender left
      for _ = 1, 10 do
        table.insert(times[i], (contender()))
      end
    end
  end
  for i in ipairs(times) do
    times[i] = measure.median(times[i])
  end
  return table.unpack(times)
end

---@param work function
---@return fun(): number
function measure.timed(work)
  return function()
    local start = measure.now()
    work()
    return measure.now() - start
  end
end

---Deals out slices that never repeat soon, so that no contender finds its input in the L2 cache.
---@param data cudev.Array
---@return fun(n: integer): cudev.Array
function measure.dealer(data)
  local used = 0
  return function(n)
    used = (used + n - 1) // n * n
    if used + n > #data then
      used = 0
    end
    used = used + n
    return data:slice(used - n + 1, used)
  end
end

---@param arguments string For bench/torch_peer.py.
---@return table<string, number> seconds
function measure.pytorch(arguments)
  local output <close> = assert(io.popen("python3 bench/torch_peer.py " .. arguments))
  return (assert(require("dkjson").decode(output:read("a")), "the benchmark needs python3 with PyTorch"))
end

---@param ... string
function measure.row(...)
  print("| " .. table.concat({ ... }, " | ") .. " |")
  io.stdout:flush()
end

---@param title string
---@param ... string Column names.
function measure.table(title, ...)
  print("\n### " .. title .. "\n")
  measure.row(...)
  print(("|---"):rep(select("#", ...)) .. "|")
end

---Formats a figure, and marks and counts it if it misses its target.
---@param met boolean
---@param format string
---@param ... any
---@return string
function measure.judge(met, format, ...)
  if met then
    return format:format(...)
  end
  measure.missed = measure.missed + 1
  return format:format(...) .. " **missed**"
end

---@param seconds number
---@return string
function measure.micros(seconds) return ("%.1f"):format(seconds * 1e6) end

return measure
