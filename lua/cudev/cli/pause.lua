---@type cudev.Command
return {
  summary = "Pause jobs that have --preempt pause, or hold queued ones.",
  examples = { "cudev pause 12", "cudev pause 3-40" },
  define = function(command)
    command:argument("ids", "Jobs' numbers or ranges, or the id of a lease of your run."):argname("ID"):args("+")
  end,
  run = function(args) return require("cudev.cli.pausing")(args.ids, true) end,
}
