local become = require("cudev.cli.become")
local console = require("cudev.cli.console")
local failure = require("cudev.util.failure")
local system = require("cudev.core").system

---@param plan cudev.Binding
---@return string
local function describe(plan)
  local cpus = "unchanged"
  if plan.cpus then
    cpus = require("cudev.util.ranges").format(plan.cpus)
  end
  local label = require("cudev.machine.gpus").label(plan.gpu)
  return ("rank %d: GPU %s (%s), CPUs %s"):format(plan.rank, label, plan.gpu.uuid, cpus)
end

---@type cudev.Command
return {
  summary = "Give this local rank a GPU of the job's, and the CPUs next to it.",
  examples = { "srun --gres=gpu:4 --ntasks-per-node=4 cudev bind -- ./solver", "mpirun -np 8 cudev bind --dry-run" },
  takes_job = true,
  runs_job = true,
  define = function(command)
    command:flag("--dry-run", "Print the plan and run nothing.")
    command:flag("--virtual-local-rank", "Set LOCAL_RANK to 0, the number of the one GPU that the command sees.")
    command:argument("job", "The command and its arguments, after --."):argname("CMD"):args("*")
  end,
  run = function(args)
    if not args.job[1] and not args.dry_run then
      failure.raise("USAGE", "bind needs a command after --, or --dry-run")
    end
    local plan = require("cudev.slurm.binding").plan(args.timeout)
    if plan.warning then
      console.warn(plan.warning)
    end
    if args.dry_run then
      console.answer(describe(plan))
      return 0
    elseif plan.cpus then
      failure.check(system.pin_to_cpus(plan.cpus))
    end
    local survey = plan.survey
    local variables = require("cudev.machine.visible").variables({ plan.gpu }, survey.snapshot, survey.is_from_cuda)
    if args.virtual_local_rank then
      variables.LOCAL_RANK = "0"
    end
    return become(args.job, variables)
  end,
}
