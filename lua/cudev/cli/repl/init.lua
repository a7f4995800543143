---@type cudev.Command
return {
  summary = "A Lua prompt with cudev loaded, completion and help(x).",
  examples = { "cudev repl --machine workstation", "echo 'cudev.devices()' | cudev repl" },
  define = function() end,
  run = function() return require("cudev.cli.repl.prompt").run() end,
}
