local choosing = require("cudev.cli.choosing")
local console = require("cudev.cli.console")
local failure = require("cudev.util.failure")

---@type cudev.Command
return {
  summary = "Queue a command, to run when GPUs are free and after you have gone.",
  examples = {
    "cudev submit --cap 10G -- python train.py --lr 0.01",
    "cudev submit --share 1/4 --retries 2 --file sweep.txt",
    "cudev submit --after 3-9 -- python summarize.py",
  },
  usage = "[options] -- CMD... | --file FILE",
  everyday = "--count --cap --for --note --file --after --on-end --priority --preempt",
  takes_job = true,
  refuses_machine_variable = true,
  define = function(command)
    command
      :option("--file", "Queue a shell command for each line of this file, or of - (standard input).")
      :argname("FILE")
    choosing.define(command, "submit")
    command:argument("job", "The command and its arguments, after --."):argname("CMD"):args("*")
  end,
  run = function(args)
    if (args.file ~= nil) == (args.job[1] ~= nil) then
      failure.raise("USAGE", "give either a command after -- or --file (see cudev submit --help)")
    end
    if not args.count and (args.gpus or ""):find("^[1-9]%d*$") and require("cudev.core").system.terminal_width(2) then
      console.note(
        ("--gpus %s is GPU number %s; for that many GPUs, use -n %s"):format(args.gpus, args.gpus, args.gpus)
      )
    end
    local commands = { args.job }
    if args.file then
      commands = require("cudev.jobs.command_file")(args.file)
    end
    local request = require("cudev.pick.request").make("submit", choosing.options(args, "submit"), commands[1])
    local new = require("cudev.jobs.submit").check(commands, request, args.explain and console.details)
    local store <close> = require("cudev.jobs.open").store()
    local ids = require("cudev.cli.job_commands").write(
      store,
      function() return require("cudev.store.submissions").add(store, new) end
    )
    require("cudev.jobs.dispatch").publish(store, new.context.id)
    console.answer(ids)
    local first = request.after and require("cudev.store.history").find(store, { ids[1] })[1]
    if first and first.state == "cancelled" and first.tries == 0 then
      console.warn("it is cancelled already, since " .. tostring(first.reason))
      return
    end
    local danger, cure = require("cudev.jobs.logind")()
    if danger then
      console.warn(danger .. "; your jobs would end then too")
      console.details({ "to keep them: " .. cure })
    end
  end,
}
