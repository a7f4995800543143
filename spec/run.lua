-- Runs busted under this interpreter, whichever Lua the `busted` command would start. The specs of spec/alone run
-- first, in a process of their own.

package.path = "./?.lua;" .. package.path
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")
local totals = require("spec.support.totals")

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
if #alone + #others == 0 then
  local folders <close> = assert(io.popen("find spec -name '*_spec.lua' -not -path 'spec/alone/*' | sort"))
  for path in folders:lines() do
    table.insert(others, path)
  end
  alone = { "spec/alone" }
end

if alone[1] and others[1] then
  local words = tables.joined({ arg[-1], arg[0] }, tables.joined(flags, alone))
  totals.run(table.concat(tables.map(words, text.shell_word), " "))
  alone = {}
end

local helper = require("spec.support.helper")
local _ <close> = setmetatable({}, { __close = helper.clean_up })
local options = tables.joined({ "--no-auto-insulate", "--output=spec/support/report.lua" }, flags)
arg = tables.merge(tables.joined(options, tables.joined(alone, others)), { [0] = arg[0] })
require("busted.runner")({ standalone = false })
os.exit(totals.failed == 0, true)
