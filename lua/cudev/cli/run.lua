local become = require("cudev.cli.become")
local choosing = require("cudev.cli.choosing")
local tables = require("cudev.util.tables")

---@type cudev.Command
return {
  summary = "Lease GPUs and become a command; the lease ends with it.",
  examples = {
    "cudev run --wait forever -- python train.py",
    "cudev run --share 10G -- python evaluate.py",
    "cudev run -n 2 -- docker run --gpus {docker-gpus} IMAGE",
  },
  runs_job = true,
  refuses_machine_variable = true,
  define = function(command)
    choosing.define(command, true, { "index", "uuid" })
    command:argument("job", "The command and its arguments, after --."):argname("CMD"):args("+")
  end,
  run = function(args)
    local grant = choosing.obtain(args, "lease", { command = table.concat(args.job, " ") })
    local _ <close> = grant.entry
    -- docker reads its --gpus as CSV, so the quotes are part of the value.
    local for_docker = ('"device=%s"'):format(grant.choice.visible_devices)
    local words = tables.map(
      args.job,
      function(word) return (word:gsub("^{docker%-gpus}$", { [word] = for_docker })) end
    )
    require("cudev.jobs.handover")(grant)
    return become(words, choosing.variables(grant, args.format == "uuid"))
  end,
}
