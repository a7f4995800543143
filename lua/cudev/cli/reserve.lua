local choosing = require("cudev.cli.choosing")
local console = require("cudev.cli.console")
local failure = require("cudev.util.failure")
local ledger = require("cudev.lease.ledger")
local rules = require("cudev.pick.rules")

---@return string
local function cap_obstacle() return "a reservation starts no job that could be put under it" end

---@param args table
---@return cudev.Record
local function reserve(args)
  local grant =
    choosing.obtain(args, "lease", { is_reservation = true, ["for"] = args["for"], cap_obstacle = cap_obstacle })
  local entry <close> = grant.entry
  console.answer(choosing.format(grant, args.format))
  entry:leave()
  return grant.record
end

---@param args table
---@return cudev.Record
local function extend(args)
  local others = choosing.options(args)
  others.timeout = nil
  if next(others) then
    failure.raise("USAGE", "--extend changes only the end, so it takes no --%s", (next(others):gsub("_", "-")))
  end
  return require("cudev.pick.reservations").extend(args.extend, args["for"])
end

---@type cudev.Command
return {
  summary = "Lease GPUs for a time, beyond the end of this command.",
  examples = {
    'gpus=$(cudev reserve --for 4h --note notebook --format env) && eval "$gpus"',
    "cudev reserve --extend 3f2a9c81d004 --for 2h",
  },
  define = function(command)
    choosing.define_time(command, "How long from now, such as 4h.")
    command:option("--extend", "Give this reservation a new end."):argname("ID")
    choosing.define(command, true, choosing.FORMATS)
  end,
  run = function(args)
    if not args["for"] and (args.extend or not rules.settle_time(rules.read(), nil)) then
      failure.raise("USAGE", "missing option '--for' (see cudev reserve --help)")
    end
    local record
    if args.extend then
      record = extend(args)
    else
      record = reserve(args)
    end
    local ending = os.date("%Y-%m-%d %H:%M", record["until"] // 1000000)
    if ledger.folders() then
      console.note(("reserved until %s; to end it sooner: cudev release %s"):format(ending, record.id))
    else
      console.note("with no CUDEV_LOCK_DIR, a replayed machine forgets its reservation at once")
    end
  end,
}
