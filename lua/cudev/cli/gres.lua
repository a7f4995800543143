local console = require("cudev.cli.console")
local snapshot = require("cudev.machine.snapshot")

---@type cudev.Command
return {
  summary = "Print this node's lines for Slurm's gres.conf.",
  examples = { "cudev gres >>/etc/slurm/gres.conf", "cudev gres --machine node1.json --node 'gpu[01-16]'" },
  define = function(command)
    command:option("--node", "The NodeName; by default the host's short name."):argname("NAME")
    command:option("--device-dir", "Where the device files are (/dev)."):argname("FOLDER")
  end,
  run = function(args)
    local machine = snapshot.take({ minor = true, cpus = true, links = true, sockets = true }, args.timeout)
    console.answer(require("cudev.slurm.gres").lines(machine, args.node, args.device_dir or "/dev"))
  end,
}
