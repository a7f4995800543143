local console = require("cudev.cli.console")
local failure = require("cudev.util.failure")
local holders = require("cudev.lease.holders")
local ledger = require("cudev.lease.ledger")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")

---The one that CUDEV_LEASE names, or else this user's only one: jobs of one user must not end each other's.
---@param records cudev.Record[]
---@return cudev.Record
local function own_reservation(records)
  local own = tables.filter(
    records,
    function(record) return record.kind == "reservation" and record.uid == system.uid() end
  )
  local named = os.getenv("CUDEV_LEASE") or ""
  local current = tables.find(records, function(record) return record.id == named end)
  if named ~= "" and not current then
    failure.raise("NO_MATCH", "the reservation %s (CUDEV_LEASE) has ended", named)
  end
  if current and current.kind == "reservation" then
    return current
  elseif #own == 0 then
    failure.raise("NO_MATCH", "you have no reservation")
  elseif #own > 1 then
    local details = tables.map(own, function(record) return record.id .. " " .. (record.note or "") end)
    failure.throw({ code = "USAGE", message = ("you have %d reservations; name one"):format(#own), details = details })
  end
  return own[1]
end

---@type cudev.Command
return {
  summary = "End a reservation.",
  examples = { "cudev release", "cudev release 3f2a9c81d004" },
  define = function(command)
    command:argument("id", "Which; by default the one in CUDEV_LEASE, or your only one."):argname("ID"):args("?")
  end,
  run = function(args)
    local record
    if args.id then
      record = require("cudev.pick.reservations").find(args.id)
    else
      record = own_reservation(ledger.read())
    end
    if record.uid ~= system.uid() and system.uid() ~= 0 then
      failure.raise("BAD_INPUT", "only its owner, %s, or root can release %s", holders.of(record).user, record.id)
    end
    ledger.remove(record)
    require("cudev.jobs.reserved").note_end(record, system.wall_clock())
    console.note("released " .. record.id)
  end,
}
