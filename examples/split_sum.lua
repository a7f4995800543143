#!/usr/bin/env lua5.4
-- Sums one array that is split over all of a machine's GPUs, which work at the same time.
--   lua5.4 examples/split_sum.lua [LENGTH] [--machine dgx-a100]

local cudev = require("cudev")

local parser = require("argparse")("split_sum.lua", "Sums the numbers from 1 to LENGTH on all GPUs at once.")
parser:argument("length", "How many.", "1000000", function(text) return tonumber(text:match("^%d+$")) end)
parser:option("--machine", "Replay this machine, a bundled name or a file, and compute on the CPU.")
local args = parser:parse()
if args.machine then
  assert(cudev.replay(args.machine))
end

local lease <close> = assert(cudev.acquire({ count = "all", note = "split sum" }))
local gpus, parts = lease.gpus, {}
for i, gpu in ipairs(gpus) do
  local values = {}
  for value = args.length * (i - 1) // #gpus + 1, args.length * i // #gpus do
    table.insert(values, value)
  end
  parts[i] = assert(assert(cudev.manager(gpu)):array(values, "i64"))
end

-- Every GPU has started before any is waited for.
local pending, total = {}, 0
for i, part in ipairs(parts) do
  pending[i] = part:sum({ async = true })
end
for _, sum in ipairs(pending) do
  total = total + sum:wait()
end
print(("the sum of 1 to %d is %d, on %d GPUs"):format(args.length, total, #gpus))
cudev.shutdown()
