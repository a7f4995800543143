local Holdings = require("cudev.lease.holdings")
local console = require("cudev.cli.console")
local gpus = require("cudev.machine.gpus")
local holders = require("cudev.lease.holders")
local ledger = require("cudev.lease.ledger")
local snapshot = require("cudev.machine.snapshot")
local tables = require("cudev.util.tables")

local NEEDS = { driver_version = true, utilization = true, temperature = true, power = true, processes = true }

---@param records cudev.Record[]
---@param is_wanted fun(record: cudev.Record): boolean
---@return cudev.Record[] sorted Oldest first.
local function oldest_first(records, is_wanted)
  local sorted = tables.filter(records, is_wanted)
  table.sort(sorted, function(a, b) return a.since < b.since end)
  return sorted
end

---@type cudev.Command
return {
  summary = "Show the GPUs with their processes, leases and waiters.",
  examples = { "cudev list", "cudev list --topo --machine dgx1-v100" },
  define = function(command)
    command:flag("--topo", "Add the links between the GPUs.")
    command:flag("--json", "Print the snapshot, with leases and waiters.")
  end,
  run = function(args)
    local needs = not args.json and tables.merge(NEEDS, { links = args.topo, cpus = args.topo }) or nil
    local machine, records = snapshot.take(needs, args.timeout), ledger.read_if_possible()
    local leases = oldest_first(records, Holdings.holds)
    local waiters = oldest_first(records, function(record) return record.kind == "waiter" end)
    if args.json then
      local lists = { leases = tables.map(leases, holders.of), waiters = tables.map(waiters, holders.of) }
      console.answer(require("cudev.machine").encode(tables.merge(machine, lists)))
      return
    end
    gpus.expect_any(machine)
    local listing = require("cudev.cli.listing")
    console.answer(listing.gpus(machine, leases, waiters))
    if args.topo then
      console.answer(listing.links(machine))
    end
  end,
}
