local console = require("cudev.cli.console")
local gpus = require("cudev.machine.gpus")
local snapshot = require("cudev.machine.snapshot")
local status = require("cudev.pick.site_status")
local tables = require("cudev.util.tables")

local NEEDS =
  { driver_version = true, utilization = true, temperature = true, power = true, processes = true, ecc_errors = true }

---@type cudev.Command
return {
  summary = "Show the GPUs with their processes, leases and waiters.",
  examples = {
    "cudev list",
    "cudev list --topo --machine dgx1-v100",
    "ssh node2 cudev list --json | cudev list --machine -",
  },
  define = function(command)
    command:flag("--topo", "Add the links between the GPUs.")
    command:flag("--json", "Print the snapshot, with leases and waiters.")
  end,
  run = function(args)
    if args.json then
      return console.answer(require("cudev.machine").encode(status((snapshot.take(nil, args.timeout)))))
    end
    local now = status((snapshot.take(tables.merge(NEEDS, { links = args.topo, cpus = args.topo }), args.timeout)))
    gpus.expect_any(now)
    local listing = require("cudev.cli.listing")
    console.answer(listing.gpus(now))
    if args.topo then
      console.answer(listing.links(now))
    end
  end,
}
