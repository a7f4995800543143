local console = require("cudev.cli.console")
local failure = require("cudev.util.failure")
local parser = require("cudev.cli.parser")
local tables = require("cudev.util.tables")

local KEYS = { "count", "nans", "infs", "sum", "mean", "var", "min", "max", "argmin", "argmax" }
local JSON_ORDER =
  tables.joined(tables.joined({ "name" }, KEYS), { "mean_low", "std", "shard", "part", "parts", "input" })
local QUIET_SECONDS, SECONDS_BETWEEN_UPDATES = 0.5, 0.1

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

---@param total integer
---@return fun(elements: integer) advance Shows how much has been read, once that has taken a while.
local function progress(total)
  local now = require("cudev.core").system.steady_clock
  local done, due = 0, now() + QUIET_SECONDS
  return function(elements)
    done = done + elements
    if now() >= due then
      console.status(("reading: %d%%"):format(math.floor(100 * done / total)))
      due = now() + SECONDS_BETWEEN_UPDATES
    end
  end
end

---@generic T
---@param args table
---@param work fun(manager: cudev.Manager): T
---@return T
local function on_a_gpu(args, work)
  -- The claim spreads a node's tasks over its GPUs.
  local request = require("cudev.pick.request").make("pick", { count = 1, timeout = args.timeout })
  local grant = require("cudev.pick").obtain("pick", request, { claims = true })
  local _ <close> = grant.entry
  failure.check(require("cudev.core").start_devices(args.timeout or require("cudev.machine.snapshot").TIMEOUT))
  local manager <close> = failure.check(require("cudev.compute.managers").manager(grant.choice.gpus[1]))
  local result = work(manager)
  console.status(nil)
  return result
end

---@param problem string
local function leave_out(problem) console.note(problem .. ", so it is left out") end

---@param args table
---@return cudev.Stats
local function reduce(args)
  local scan = require("cudev.compute.stats.scan")
  local shard = args.part
  if args.shard and not shard then
    shard = slurm_part()
  end
  local sources = scan.sources(args.files, leave_out)
  scan.check_joinable(sources)
  local first, limit = 0, scan.count(sources)
  if shard then
    first, limit =
      scan.shard_start(limit, shard.part, shard.parts), scan.shard_start(limit, shard.part + 1, shard.parts)
  end
  local stats = on_a_gpu(
    args,
    function(manager) return scan.run(manager, sources, first, limit, progress(limit - first)) end
  )
  if shard then
    return tables.merge(stats, { shard = tables.merge(shard, { input = scan.fingerprint(sources) }) })
  end
  return stats
end

---@param args table
---@return cudev.StatsRow[]
local function reduce_each(args)
  local scan = require("cudev.compute.stats.scan")
  local sources = tables.filter(scan.sources(args.files, leave_out), function(source)
    local problem = require("cudev.compute.tensors").unreadable(source.path, source.tensor)
    if problem then
      leave_out(problem)
    end
    return not problem
  end)
  return on_a_gpu(
    args,
    function(manager) return scan.each(manager, sources, progress(scan.count(sources)), leave_out) end
  )
end

---On one line, so that the outputs of tasks that share a pipe do not interleave.
---@param value table
---@return string
local function as_json(value) return require("cudev.util.json").encode(value, JSON_ORDER, true) end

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

---@param args table
local function answer_whole(args)
  local stats
  if args.merge then
    stats = require("cudev.compute.stats.saved").merge(args.files)
  else
    stats = reduce(args)
  end
  if args.json or args.shard or args.part then
    console.answer(as_json(stats))
  else
    console.answer(lines_for(stats))
  end
end

---@param args table
local function answer_each(args)
  local rows = reduce_each(args)
  if args.json then
    console.answer(as_json(tables.map(rows, function(row) return tables.merge(row.stats, { name = row.name }) end)))
  else
    console.answer(require("cudev.cli.stats_table")(rows))
  end
end

---@type cudev.Command
return {
  summary = "One-pass statistics of .npy and safetensors files.",
  examples = {
    "cudev stats part*.npy",
    "cudev stats --each model.safetensors",
    "srun -n 8 --gpus-per-task=1 cudev stats --shard big.npy | cudev stats --merge -",
  },
  define = function(command)
    command
      :argument(
        "files",
        "Files, or a checkpoint's folder or index; with --merge, outputs of --json (- is standard input)."
      )
      :argname("FILE")
      :args("+")
    command:flag("--json", "Print JSON, with every digit.")
    local each = command:flag("--each", "Print a row for each tensor or file, and mark NaN and infinity.")
    local merge = command:flag("--merge", "Join outputs of --json or --shard; needs no GPU.")
    command:mutex(each, merge, command:flag("--shard", "Reduce this Slurm task's part, and print JSON."))
    local part = command:option("--part", "Reduce part I of N, from 0, and print JSON."):argname("I/N")
    command:mutex(each, merge, part:convert(parser.reading("--part", read_part)))
  end,
  run = function(args)
    if args.each then
      answer_each(args)
    else
      answer_whole(args)
    end
  end,
}
