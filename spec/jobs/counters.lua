-- Jobs that can be paused, for the real queue. They are spec/cap/client.c, on the fake driver whose memory is real.

local Desk = require("spec.support.desk")
local assert = require("luassert")
local capped = require("spec.cap.capped")
local helper = require("spec.support.helper")
local machines = require("spec.support.machines")
local tables = require("cudev.util.tables")

local counters = {}

---Its GPUs are those of the client's driver.
function counters.desk(count)
  local d, machine = Desk.new(count), machines.idle(count)
  for position, gpu in ipairs(machine.gpus) do
    gpu.uuid = capped.uuids[position]
  end
  d.flags = { "--machine", machines.file(machine) }
  return d
end

---Counts up in its GPU's memory until the file exists, and then prints how many words are wrong.
function counters.words(file)
  local script = ('echo $$ >%s.pid; LD_LIBRARY_PATH=%s/gnu exec "$@"'):format(file, capped.programs)
  local steps = { "retain 0", "take plain 8", "pattern", "work " .. file, "check" }
  return { "--", "sh", "-c", script, "-", capped.programs .. "/client", "lookup_v2", steps }
end

function counters.submit(d, file, flags)
  local id = d:submit({ "--preempt", "pause", flags or {}, counters.words(file) })
  helper.await(function() return (helper.read(d:job(id).log or "") or ""):find("^0\n0\n0\n") end)
  return id
end

function counters.finish(d, id, file)
  d:write(file)
  assert.matches("0\n0\n$", helper.read(d:await(id, "done").log))
end

function counters.lease_of(d, file)
  local pid = tonumber(d:read(file .. ".pid"))
  return tables.find(d:json({ "list", "--json" }).leases, function(lease) return lease.pid == pid end)
end

return counters
