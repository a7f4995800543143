local choosing = require("cudev.cli.choosing")
local console = require("cudev.cli.console")
local failure = require("cudev.util.failure")
local parser = require("cudev.cli.parser")
local submit = require("cudev.jobs.submit")

---@type cudev.Command
return {
  summary = "Queue a command, to run when GPUs are free and after you have gone.",
  examples = {
    "cudev submit --cap 10G -- python train.py --lr 0.01",
    "cudev submit --share 1/4 --retries 2 --file sweep.txt",
    "cudev submit --after 3-9 -- python summarize.py",
  },
  takes_job = true,
  refuses_machine_variable = true,
  define = function(command)
    local ids = parser.reading("--after", require("cudev.jobs.history").parse_ids)
    choosing.define(command, true, { "index", "uuid" })
    choosing.define_time(command, "End the job after it has run this long.")
    command
      :option("--file", "Queue a shell command for each line of this file, or of - (standard input).")
      :argname("FILE")
    command:option("--after", "Wait for these jobs to succeed."):argname("ID,..."):count("*"):convert(ids)
    command
      :option("--retries", "Run it again so many times if it fails.")
      :argname("N")
      :convert(parser.reading("--retries", submit.retries))
    command:flag("--first", "Put it at the front of your queue.")
    command:argument("job", "The command and its arguments, after --."):argname("CMD"):args("*")
  end,
  run = function(args)
    if (args.file ~= nil) == (args.job[1] ~= nil) then
      failure.raise("USAGE", "give either a command after -- or --file (see cudev submit --help)")
    end
    local commands, given, after = { args.job }, choosing.options(args), {}
    if args.file then
      commands = require("cudev.jobs.command_file")(args.file)
    end
    for _, ids in ipairs(args.after) do
      table.move(ids, 1, #ids, #after + 1, after)
    end
    given["for"], given.format = args["for"], args.format
    local ids, opened = submit.all(
      commands,
      given,
      { after = after, retries = args.retries, first = args.first, explain = args.explain and console.details }
    )
    local store <close> = opened
    require("cudev.jobs.dispatch").wake(store)
    console.answer(ids)
    if store:value("SELECT state FROM jobs WHERE id = ? AND tries = 0", ids[1]) == "cancelled" then
      console.warn("it is cancelled already, since " .. store:value("SELECT reason FROM jobs WHERE id = ?", ids[1]))
    elseif require("cudev.jobs.logind")() then
      console.warn("this machine ends your processes when you log out (logind's KillUserProcesses), and so your jobs")
      console.details({ "to keep them: loginctl enable-linger, then systemd-run --user --scope cudev submit ..." })
    end
  end,
}
