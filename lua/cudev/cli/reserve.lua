local choosing = require("cudev.cli.choosing")
local console = require("cudev.cli.console")
local ledger = require("cudev.lease.ledger")
local parser = require("cudev.cli.parser")
local units = require("cudev.util.units")

local LONGEST = 366 * 86400

---@param value string
---@return number?
---@return string?
local function read_term(value)
  local seconds, cause = units.duration(value)
  if seconds and (seconds <= 0 or seconds > LONGEST) then
    return nil, "a reservation lasts more than 0s and at most 366d"
  end
  return seconds, cause
end

---@type cudev.Command
return {
  summary = "Lease GPUs for a time, beyond the end of this command.",
  examples = { 'eval "$(cudev reserve --for 4h --note notebook --format env)"' },
  define = function(command)
    command
      :option("--for", "How long, such as 4h.")
      :argname("TIME")
      :count(1)
      :convert(parser.reading("--for", read_term))
    choosing.define(command, true, choosing.FORMATS)
  end,
  run = function(args)
    local grant = choosing.obtain(args, "lease", { lasts = args["for"] })
    local entry <close> = grant.entry
    console.answer(choosing.format(grant, args.format))
    entry:leave()
    local ending = os.date("%Y-%m-%d %H:%M", grant.record["until"] // 1000000)
    if ledger.folders() then
      console.note(("reserved until %s; to end it sooner: cudev release %s"):format(ending, grant.record.id))
    else
      console.note("with no CUDEV_LOCK_DIR, a replayed machine forgets its reservation at once")
    end
  end,
}
