local choosing = require("cudev.cli.choosing")
local console = require("cudev.cli.console")

---@type cudev.Command
return {
  summary = "Print the value of CUDA_VISIBLE_DEVICES for the best GPUs.",
  examples = {
    "gpus=$(cudev pick --min-free 20G) && CUDA_VISIBLE_DEVICES=$gpus python x.py",
    'gpus=$(cudev pick -n 2 --policy topology --format env) && eval "$gpus"',
    "cudev pick --where 'temperature < 80' --explain --machine dgx-a100",
  },
  usage = "[options]",
  everyday = "--count --min-free --idle --format --explain",
  define = function(command)
    choosing.define(command, "pick", true)
    command:flag("--dry-run", "Leave no claim for other picks to see.")
  end,
  run = function(args)
    local grant = choosing.obtain(args, "pick", { claims = not args.dry_run })
    console.answer(choosing.format(grant, args.format))
    grant.entry:leave()
  end,
}
