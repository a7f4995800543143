local console = require("cudev.cli.console")
local failure = require("cudev.util.failure")
local parser = require("cudev.cli.parser")
local tables = require("cudev.util.tables")

local KEYS = { "count", "nans", "infs", "sum", "mean", "var", "min", "max", "argmin", "argmax" }

---@param value string
---@return { part: integer, parts: integer }?
---@return string?
local function read_part(value)
  local part, parts = value:match("^(%d+)/(%d+)$")
  part, parts = math.tointeger(tonumber(part or "")), math.tointeger(tonumber(parts or ""))
  if not (part and parts) or part >= parts then
    return nil, ('"%s" is not I/N with I from 0 to N-1'):format(value)
  end
  return { part = part, parts = parts }
end

---@return { part: integer, parts: integer }
local function slurm_part()
  local shard = read_part(("%s/%s"):format(os.getenv("SLURM_PROCID"), os.getenv("SLURM_NTASKS")))
  return failure.check(
    shard,
    "--shard needs SLURM_PROCID and SLURM_NTASKS, which srun sets; or give --part I/N",
    "USAGE"
  )
end

---@param args table
---@return cudev.Stats
local function reduce(args)
  local scan = require("cudev.compute.stats.scan")
  local shard = args.part
  if args.shard and not shard then
    shard = slurm_part()
  end
  local input, part, parts = scan.open(args.files), 0, 1
  if shard then
    part, parts = shard.part, shard.parts
  end
  -- The claim spreads a node's tasks over its GPUs.
  local wanted = require("cudev.pick.request").from_values({ count = 1, timeout = args.timeout }, "pick")
  local grant = require("cudev.pick").obtain(tables.merge(wanted, { claim = true }))
  local _ <close> = require("cudev.lease.ledger").draft(grant.entry)
  failure.check(require("cudev.core").start_devices(args.timeout or require("cudev.machine.snapshot").TIMEOUT))
  local manager <close> = failure.check(require("cudev.compute.managers").manager(grant.choice.gpus[1]))
  local first, limit = scan.shard_start(input.count, part, parts), scan.shard_start(input.count, part + 1, parts)
  local stats = scan.run(
    manager,
    input,
    first,
    limit,
    function(fraction) console.status(("reading: %.0f%%"):format(100 * fraction)) end
  )
  console.status(nil)
  if shard then
    return tables.merge(stats, { shard = tables.merge(shard, { input = input.fingerprint }) })
  end
  return stats
end

---@param stats cudev.Stats
---@return string[]
local function lines_for(stats)
  return tables.map(KEYS, function(key)
    local value = stats[key]
    if value ~= value then
      value = "nan"
    elseif math.type(value) == "float" then
      value = ("%.15g"):format(value)
    end
    return ("%-7s%s"):format(key, value or "none")
  end)
end

---@type cudev.Command
return {
  summary = "One-pass statistics of .npy files taken as one array.",
  examples = {
    "cudev stats part*.npy",
    "srun -n 8 --gpus-per-task=1 cudev stats --shard big.npy | cudev stats --merge -",
  },
  define = function(command)
    command
      :argument("files", ".npy files; with --merge, outputs of --json (- is standard input).")
      :argname("FILE")
      :args("+")
    command:flag("--json", "Print one JSON object, with every digit.")
    local merge = command:flag("--merge", "Join outputs of --json or --shard; needs no GPU.")
    command:mutex(merge, command:flag("--shard", "Reduce this Slurm task's part, and print JSON."))
    local part = command:option("--part", "Reduce part I of N, from 0, and print JSON."):argname("I/N")
    command:mutex(merge, part:convert(parser.reading("--part", read_part)))
  end,
  run = function(args)
    local stats
    if args.merge then
      stats = require("cudev.compute.stats.saved").merge(args.files)
    else
      stats = reduce(args)
    end
    if args.json or args.shard or args.part then
      -- One line, so that the outputs of tasks that share a pipe do not interleave.
      local order = tables.joined(KEYS, { "shard", "part", "parts", "input" })
      console.answer(require("cudev.util.json").encode(stats, order, true))
    else
      console.answer(lines_for(stats))
    end
  end,
}
