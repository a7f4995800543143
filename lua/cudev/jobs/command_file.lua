-- The file that `submit --file` takes: a shell command on each line.

local failure = require("cudev.util.failure")
local files = require("cudev.util.files")
local programs = require("cudev.jobs.programs")

local MOST_LINES = 100000

---@param line string Trimmed.
---@return string? flaw
local function flaw_of(line)
  if line:find("\r") then
    return "has a carriage return in it; save the file with LF or CRLF line ends"
  elseif #line:reverse():match("^\\*") % 2 == 1 then
    return "ends with a backslash, but each line is a job of its own; join the lines"
  elseif line:find("{docker-gpus}", 1, true) then
    return "has {docker-gpus}, which is filled in only as a word of its own after --"
  elseif programs.refusal(line:match("^%S*")) then
    return "is refused: " .. programs.refusal(line:match("^%S*"))
  elseif #line > programs.LONGEST_WORD then
    return "is longer than 128 KiB, which is the limit"
  end
end

---@param path string
---@return string[][] commands
return function(path)
  local commands, number, shell = {}, 0, programs.users_shell()
  for whole in files.read(path):gmatch("[^\n]*") do
    local line = (whole:match("%S.*") or ""):match("^.*%S") or ""
    number = number + 1
    local is_command = line ~= "" and (not line:find("^#") or line:find("\r"))
    if is_command and flaw_of(line) then
      failure.raise("BAD_INPUT", "%s: line %d %s", files.name(path), number, flaw_of(line))
    elseif is_command and #commands == MOST_LINES then
      failure.raise("BAD_INPUT", "%s: it has more than %d commands, which is the limit", files.name(path), MOST_LINES)
    elseif is_command then
      table.insert(commands, { shell, "-c", line })
    end
  end
  if #commands == 0 then
    failure.raise("BAD_INPUT", "%s: it has no command", files.name(path))
  end
  return commands
end
