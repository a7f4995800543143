---@type cudev.Command
return {
  summary = "Let jobs that you paused or held go on, when their turn comes.",
  examples = { "cudev resume 12", "cudev resume 3-40" },
  define = function(command)
    command:argument("ids", "Jobs' numbers or ranges, or the id of a lease of your run."):argname("ID"):args("+")
  end,
  run = function(args) return require("cudev.cli.pausing")(args.ids, false) end,
}
