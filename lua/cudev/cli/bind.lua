local become = require("cudev.cli.become")
local console = require("cudev.cli.console")
local failure = require("cudev.util.failure")
local system = require("cudev.core").system

---@type cudev.Command
return {
  summary = "Give this local rank a GPU of the job's, and the CPUs next to it.",
  examples = { "srun --gres=gpu:4 --ntasks-per-node=4 cudev bind -- ./solver", "mpirun -np 8 cudev bind --dry-run" },
  runs_job = true,
  define = function(command)
    command:flag("--dry-run", "Print the plan and run nothing.")
    command:argument("job", "The command and its arguments, after --."):argname("CMD"):args("*")
  end,
  run = function(args)
    if not args.job[1] and not args.dry_run then
      failure.raise("USAGE", "bind needs a command after --, or --dry-run")
    end
    local plan = require("cudev.slurm.binding").plan(args.timeout)
    if args.dry_run then
      local cpus = plan.cpus and require("cudev.util.ranges").format(plan.cpus) or "unchanged"
      console.answer(
        ("rank %d: GPU %s (%s), CPUs %s"):format(
          plan.rank,
          require("cudev.machine.gpus").label(plan.gpu),
          plan.gpu.uuid,
          cpus
        )
      )
      return 0
    elseif plan.cpus then
      failure.check(system.pin_to_cpus(plan.cpus))
    end
    return become(
      args.job,
      require("cudev.machine.visible").variables({ plan.gpu }, plan.survey.snapshot, plan.survey.is_from_cuda)
    )
  end,
}
