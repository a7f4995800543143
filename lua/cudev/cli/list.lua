local console = require("cudev.cli.console")
local gpus = require("cudev.machine.gpus")
local holders = require("cudev.lease.holders")
local ledger = require("cudev.lease.ledger")
local records = require("cudev.lease.records")
local snapshot = require("cudev.machine.snapshot")
local tables = require("cudev.util.tables")

local NEEDS = { driver_version = true, utilization = true, temperature = true, power = true, processes = true }

---@param list cudev.Record[] Is sorted.
---@return cudev.Record[]
local function oldest_first(list)
  table.sort(list, function(a, b) return a.since < b.since end)
  return list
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
    local needs
    if not args.json then
      needs = tables.merge(NEEDS, { links = args.topo, cpus = args.topo })
    end
    local machine, found = snapshot.take(needs, args.timeout), ledger.read_if_possible()
    local leases, waiters = oldest_first(tables.filter(found, records.holds)), oldest_first(ledger.waiters(found))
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
