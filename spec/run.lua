-- Runs busted under this interpreter, whichever Lua the `busted` command would start. The specs of spec/alone run
-- first, in a process of their own. Many of the rest only wait, so a whole run takes SPEC_PROCESSES files at a time.
-- Where there is a GPU, those that use it share one of those processes, since they would see each other's memory.

package.path = "./?.lua;" .. package.path
local files = require("cudev.util.files")
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")
local totals = require("spec.support.totals")

local PROCESSES = math.tointeger(os.getenv("SPEC_PROCESSES")) or 3

local flags, alone, others = {}, {}, {}
for _, word in ipairs(arg) do
  if word:find("^spec/alone") then
    table.insert(alone, word)
  elseif word:find("^spec/") then
    table.insert(others, word)
  else
    table.insert(flags, word)
  end
end
local is_whole = #alone + #others == 0
if is_whole then
  local folders <close> = assert(io.popen("find spec -name '*_spec.lua' -not -path 'spec/alone/*' | sort"))
  for path in folders:lines() do
    table.insert(others, path)
  end
  alone = { "spec/alone" }
end

local function quoted(words) return table.concat(tables.map(words, text.shell_word), " ") end

local runner = quoted(tables.joined({ arg[-1], arg[0] }, flags))
if alone[1] and others[1] then
  totals.run(runner .. " " .. quoted(alone), 1)
  alone = {}
end
if is_whole then
  local has_gpu, runs = tables.find({ "/dev/nvidiactl", "/dev/dxg" }, files.exists), { {} }
  for _, path in ipairs(others) do
    if has_gpu and files.read(path):find('needing("gpu"', 1, true) then
      table.insert(runs[1], path)
    else
      table.insert(runs, { path })
    end
  end
  local lines = tables.map(tables.filter(runs, function(paths) return paths[1] end), quoted)
  totals.run(("printf '%%s\\n' %s | xargs -L 1 -P %d %s"):format(quoted(lines), PROCESSES, runner), #lines)
  totals.show()
  os.exit(totals.failed == 0, true)
end

local helper = require("spec.support.helper")
local _ <close> = setmetatable({}, { __close = helper.clean_up })
local options = tables.joined({ "--no-auto-insulate", "--output=spec/support/report.lua" }, flags)
arg = tables.merge(tables.joined(options, tables.joined(alone, others)), { [0] = arg[0] })
require("busted.runner")({ standalone = false })
os.exit(totals.failed == 0, true)
