-- Changing a job that runs: its limit, its priority and its note. Its keeper is told, and tells everyone.

local changes = require("cudev.pick.changes")
local failure = require("cudev.util.failure")
local ledger = require("cudev.lease.ledger")
local settle = require("cudev.jobs.settle")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")
local units = require("cudev.util.units")

local running = {}

running.OPTIONS = tables.set({ "for", "priority", "note" })

local POLL, ANSWER_SECONDS = 0.005, 2

---@param row table
---@param record cudev.Record
---@param seconds number The new limit.
local function check_limit(row, record, seconds)
  local now = system.wall_clock()
  local so_far = now - row.started - (record.stopped or 0) / 1e6
  if seconds <= so_far then
    local message = "job %d has run for %s already, and --for counts from its start; cudev cancel would end it"
    failure.raise("BAD_INPUT", message, row.id, units.format_duration(so_far))
  elseif record.time_left or now + seconds - so_far > (record.deadline or math.huge) / 1e6 then
    changes.check_end(record, now + seconds - so_far)
  end
end

---@param rows table[]
---@param request cudev.Request What they are to ask for.
---@param given table Those of its options that change.
---@param commands string[][]
function running.check(rows, request, given, commands)
  for position, row in ipairs(rows) do
    local _ <close>, record = ledger.use((ledger.folders_of(row.record or ""))), settle.record_of(row)
    if not record then
      failure.raise("NO_MATCH", "job %d has ended meanwhile, so nothing was changed", row.id)
    end
    ---@cast record -nil
    changes.check_rules(record, request, commands[position])
    if given["for"] then
      check_limit(row, record, given["for"])
    end
  end
end

---@param row table
---@return string state All that an order can change in its record.
local function shown(row)
  local record = settle.record_of(row) or {}
  return ("%s %s %s %s"):format(record.deadline, record.time_left, record.priority, record.note)
end

---An order waits in the bell for a keeper that is being replaced, so this only waits a moment to see it obeyed.
---@param rows table[]
---@param given table
function running.tell(rows, given)
  local orders, before = { given["for"] and ("limit %.17g"):format(given["for"]) }, tables.map(rows, shown)
  orders[#orders + 1] = given.priority and "priority " .. given.priority
  orders[#orders + 1] = given.note and "note " .. require("cudev.lease.records").fit(text.printable(given.note), 200)
  for _, row in ipairs(rows) do
    local folders, name = ledger.folders_of(row.record or "")
    local _ <close> = ledger.use(folders)
    ledger.ring(name, table.concat(orders, "\n"))
  end
  local deadline = system.steady_clock() + ANSWER_SECONDS
  for position, row in ipairs(rows) do
    while shown(row) == before[position] and system.steady_clock() < deadline do
      system.sleep(POLL)
    end
  end
end

return running
