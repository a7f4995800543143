local become = require("cudev.cli.become")
local choosing = require("cudev.cli.choosing")
local launch = require("cudev.jobs.launch")

---@type cudev.Command
return {
  summary = "Lease GPUs and become a command; the lease ends with it.",
  examples = {
    "cudev run --wait forever -- python train.py",
    "cudev run --cap 1/3 --for 8h -- python evaluate.py",
    "cudev run -n 2 -- docker run --gpus {docker-gpus} IMAGE",
  },
  usage = "[options] -- CMD...",
  everyday = "--count --cap --for --wait --note --lend-after",
  takes_job = true,
  runs_job = true,
  refuses_machine_variable = true,
  define = function(command)
    choosing.define(command, "run")
    command:argument("job", "The command and its arguments, after --."):argname("CMD"):args("+")
  end,
  run = function(args)
    local refusal = require("cudev.jobs.programs").refusal(args.job[1])
    if refusal then
      require("cudev.util.failure").raise("USAGE", "%s", refusal)
    end
    local grant, request = choosing.obtain(args, "run", { command = args.job })
    local _ <close> = grant.entry
    local job = launch.prepare(grant, args.job)
    launch.start_keeper(grant, job.brief, request)
    return become(job.words, job.variables)
  end,
}
