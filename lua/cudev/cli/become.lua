-- Becomes another program, for run and bind.

local console = require("cudev.cli.console")
local failure = require("cudev.util.failure")
local system = require("cudev.core").system

local ENOENT, NOT_FOUND, CANNOT_RUN = 2, 127, 126

---@param words string[]
---@param variables table<string, string>
---@return integer status Only if that failed.
return function(words, variables)
  for name, value in pairs(variables) do
    failure.check(system.set_variable(name, value))
  end
  local _, message, errno = system.execute(words)
  local flaw = errno == ENOENT and require("cudev.jobs.programs").flaw(words[1])
  console.note("cannot run " .. (flaw and words[1] .. ": " .. flaw or message))
  if errno == ENOENT then
    return NOT_FOUND
  end
  return CANNOT_RUN
end
