local choosing = require("cudev.cli.choosing")
local console = require("cudev.cli.console")
local failure = require("cudev.util.failure")
local ledger = require("cudev.lease.ledger")
local rules = require("cudev.pick.rules")

---@return boolean
local function has_default_time()
  local asker = require("cudev.pick.terms").asker("reserve", {}, nil, 0)
  local ruling = rules.judge(rules.read(), { count = 1 }, asker)
  return ruling["for"] ~= nil or (ruling.problem ~= nil and ruling.problem.code ~= "NO_MATCH")
end

---@param args table
---@return cudev.Record
local function reserve(args)
  local grant = choosing.obtain(args, "reserve", {})
  local entry <close> = grant.entry
  console.answer(choosing.format(grant, args.format))
  entry:leave()
  require("cudev.jobs.reserved").note_start(grant)
  return grant.record
end

---@param args table
---@return cudev.Record
local function extend(args)
  local others = choosing.options(args, "reserve")
  others.timeout, others["for"] = nil, nil
  if next(others) then
    failure.raise("USAGE", "--extend changes only the end, so it takes no --%s", (next(others):gsub("_", "-")))
  end
  local record = require("cudev.pick.reservations").extend(args.extend, args["for"])
  require("cudev.jobs.reserved").note_end(record, record["until"] / 1e6)
  return record
end

---@type cudev.Command
return {
  summary = "Lease GPUs for a time, beyond the end of this command.",
  examples = {
    'gpus=$(cudev reserve --for 4h --note notebook --format env) && eval "$gpus"',
    "cudev reserve --extend 3f2a9c81d004 --for 2h",
  },
  usage = "--for TIME [options]",
  everyday = "--for --count --share --note --format --extend",
  define = function(command)
    choosing.define(command, "reserve", true)
    command:option("--extend", "Let this reservation end --for from now."):argname("ID")
  end,
  run = function(args)
    if not args["for"] and (args.extend or not has_default_time()) then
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
