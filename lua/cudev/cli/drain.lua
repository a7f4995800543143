local console = require("cudev.cli.console")
local drains = require("cudev.lease.drains")
local failure = require("cudev.util.failure")
local gpus = require("cudev.machine.gpus")
local ledger = require("cudev.lease.ledger")
local parser = require("cudev.cli.parser")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")

---@param args table
---@return cudev.Gpu[] parts The GPUs that it names, and their slices.
local function named_parts(args)
  local parts = gpus.with_slices((require("cudev.machine.snapshot").take({}, args.timeout)))
  if args.gpus == "all" then
    return parts
  end
  local function named_by(items)
    local set, cause = require("cudev.pick.options").gpu_set(items)
    failure.check(set, cause, "USAGE")
    return tables.filter(parts, function(gpu) return require("cudev.pick.filters").is_listed(set, gpu) end)
  end
  for _, item in ipairs(args.gpus:find("[^,%s]") and tables.split(args.gpus) or { "" }) do
    for _, each in ipairs(require("cudev.util.ranges").parse(item) or { item }) do
      if not named_by(tostring(each))[1] then
        failure.raise("BAD_INPUT", "this machine has no GPU %s", each)
      end
    end
  end
  return named_by(args.gpus)
end

---@param args table
---@return integer status
local function undo(args)
  if args["for"] then
    failure.raise("USAGE", "--undo takes no --for; --from or --note chooses among several drains")
  end
  local is_named = args.gpus ~= "all" and tables.set(tables.pluck(named_parts(args), "uuid"))
  local function is_chosen(record)
    return (not is_named or is_named[record.gpus[1]])
      and (not args.note or record.note == args.note)
      and (not args.from or drains.of(record).from == args.from)
  end
  local counts, status = {}, 0
  for _, record in ipairs(tables.filter(drains.among(ledger.read()), is_chosen)) do
    local outcome = "no longer %s"
    if record.uid == system.uid() or system.uid() == 0 then
      ledger.remove(record)
    else
      outcome, status = "still %s (only root can undo that)", 1
    end
    outcome = outcome:format(drains.describe(drains.of(record)))
    counts[outcome] = (counts[outcome] or 0) + 1
  end
  for _, outcome in ipairs(tables.keys(counts)) do
    console.note(("%s: %s"):format(require("cudev.util.text").count(counts[outcome], "GPU"), outcome))
  end
  if not next(counts) then
    console.note("there is no such drain")
  end
  return status
end

---Says who is still there, since a drain ends no job.
---@param uuids string[]
---@param from number
local function name_holders(uuids, from)
  local holdings, lines = require("cudev.lease.holdings").new(ledger.read(), true), {}
  local holders, is_drained = require("cudev.lease.holders"), tables.set(uuids)
  for _, lease in ipairs(holdings.present) do
    local ends = (lease["until"] or lease.deadline or math.huge) / 1e6
    if ends > from and tables.find(lease.gpus, function(uuid) return is_drained[uuid] end) then
      table.insert(lines, ("%s: %s"):format(lease.id, holders.describe(holders.of(lease))))
    end
  end
  if lines[1] then
    console.note("these may still be there then, since a drain ends no job:")
    console.details(lines)
  end
end

---@type cudev.Command
return {
  summary = "Keep new jobs off GPUs, for a repair or a reboot.",
  examples = {
    'sudo cudev drain 3 --note "fan is broken"',
    'sudo cudev drain all --from "2027-01-09 18:00" --for 1h --note reboot',
    "sudo cudev drain --undo 3",
  },
  define = function(command)
    command:argument("gpus", "Indexes, ranges or UUIDs; or all."):argname("GPUS")
    command
      :option("--from", "When it begins, in local time (now). No job starts that would still run then.")
      :argname("TIME")
      :convert(parser.reading("--from", require("cudev.util.times").coming))
    command
      :option("--for", "How long it lasts (until --undo).")
      :argname("TIME")
      :convert(parser.reading("--for", require("cudev.util.units").term))
    command:option("--note", "A remark that list shows to everyone."):argname("TEXT")
    command:flag("--undo", "End the drains of those GPUs; with --from or --note, only those that have that.")
  end,
  run = function(args)
    if not drains.is_administrator(system.uid()) then
      local path = require("cudev.util.environment").site_config()
      failure.raise("BAD_INPUT", "only root, or the owner of %s, can drain a GPU or undo that", path)
    elseif args.undo then
      return undo(args)
    elseif args.from and args.from < system.wall_clock() - 120 then
      failure.raise("USAGE", "--from is in the past; leave it out to begin now")
    end
    local parts, from, drain = named_parts(args), args.from or system.wall_clock(), nil
    for _, gpu in ipairs(parts) do
      drain = drains.add(gpu.uuid, from, args["for"], args.note)
    end
    console.note(
      ("GPU %s: %s"):format(args.gpus, drains.describe(failure.check(drain, "there is no GPU", "NO_DEVICE")))
    )
    name_holders(tables.pluck(parts, "uuid"), from)
    if not ledger.folders() then
      console.note("with no CUDEV_LOCK_DIR, a replayed machine forgets its drain at once")
    end
  end,
}
