local console = require("cudev.cli.console")
local machine = require("cudev.machine")
local snapshot = require("cudev.machine.snapshot")

---@type cudev.Command
return {
  summary = "Print this machine as a machine file.",
  examples = { "cudev snapshot >node1.json", "cudev pick --machine node1.json" },
  define = function() end,
  run = function(args) console.answer(machine.encode((snapshot.take(nil, args.timeout)))) end,
}
