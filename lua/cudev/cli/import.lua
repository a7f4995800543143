local console = require("cudev.cli.console")
local files = require("cudev.util.files")
local tables = require("cudev.util.tables")

---@type cudev.Command
return {
  summary = "Make a machine file from any of nvidia-smi -q -x, topo -m and -L.",
  examples = { "cudev import dump.xml topo.txt >node1.json", "nvidia-smi -q -x | cudev import -" },
  define = function(command)
    command:argument("files", "What nvidia-smi printed; - is standard input."):argname("FILE"):args("+")
  end,
  run = function(args)
    local sources = tables.map(
      args.files,
      function(path) return { name = files.name(path), text = files.read(path) } end
    )
    local imported, warnings = require("cudev.machine.import").from_texts(sources)
    for _, warning in ipairs(warnings) do
      console.note("warning: " .. warning)
    end
    console.answer(require("cudev.machine").encode(imported))
  end,
}
