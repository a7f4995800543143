-- A job's command: how it is shown, and why it cannot be a job or cannot be run, in the words that its user needs.

local files = require("cudev.util.files")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")

local programs = {}

---Linux starts no program with a longer word.
programs.LONGEST_WORD = (128 << 10) - 1

local POSIX_SHELLS = tables.set({ "sh", "bash", "dash", "ash", "ksh", "mksh", "yash", "zsh" })

---@return string path Of a shell that reads a line as its user would have typed it.
function programs.users_shell()
  local own = os.getenv("SHELL") or ""
  if POSIX_SHELLS[files.last_part(own)] and files.find_program(own) then
    return own
  end
  return files.find_program("bash") or "/bin/sh"
end

---@param words string[]
---@return boolean is_line Whether it is a line of `submit --file`, which is then its third word.
function programs.is_shell_line(words) return #words == 3 and words[1]:find("^/.*sh$") ~= nil and words[2] == "-c" end

---@param words string[]
---@return string line As it would be typed.
function programs.line_of(words)
  if programs.is_shell_line(words) then
    return words[3]
  end
  return table.concat(tables.map(words, text.shell_word), " ")
end

---The system says "No such file" of a script that is there, when its interpreter is not.
---@param path string
---@param folder string?
---@return string? flaw
local function flaw_of_script(path, folder)
  local file <close> = io.open(path, "rb")
  local line = ((file and file:read(256)) or ""):match("^#![ \t]*([^\n]*)")
  local interpreter = line and line:match("^[^ \t]+")
  if not interpreter then
    return nil
  elseif interpreter:find("\r$") or (interpreter:find("/env$") and line:find("^%S+[ \t]+%S+\r$")) then
    return "a carriage return (CRLF) spoils the name of its interpreter; save it with LF line ends"
  elseif not system.is_program(interpreter:find("^/") and interpreter or (folder or ".") .. "/" .. interpreter) then
    return ("its interpreter, %s, is not there"):format(text.printable(interpreter))
  end
end

---@param program string A command's first word.
---@param folder string? Where it is to run; here by default.
---@return string? flaw
function programs.flaw(program, folder)
  if folder and program:find("^[^/].*/") then
    program = folder .. "/" .. program
  end
  local path = files.find_program(program)
  if path then
    return flaw_of_script(path, folder)
  elseif program:find("/") and files.exists(program) then
    return "it is not an executable file"
  elseif program:find("%s") then
    return "there is no such command; give its words one by one, or a shell's line after sh -c"
  end
  return "there is no such command"
end

---Such a server outlives its command. It would keep the lease, and all its sessions would end at the limit.
---@param program string
---@return string? refusal
function programs.refusal(program)
  local name = files.last_part(program)
  if name == "tmux" or name == "screen" then
    return ("%s cannot be a job, since its server would be one with all its sessions; start cudev inside %s"):format(
      name,
      name
    )
  end
end

return programs
