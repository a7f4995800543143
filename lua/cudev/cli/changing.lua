-- The flags that edit and retry share: those of submit, and two ways to change the command.

local choosing = require("cudev.cli.choosing")
local failure = require("cudev.util.failure")

local changing = {}

---@param command table
function changing.define(command)
  command:argument("ids", "Jobs' numbers, ranges such as 3-9, or last."):argname("ID"):args("*")
  command:option("--replace", "Replace this plain text, wherever the command has it."):args(2):argname({ "OLD", "NEW" })
  choosing.define_options(command, "submit", true)
end

---@param args table
---@return cudev.Change
function changing.read(args)
  if args.replace and args.replace[1] == "" then
    failure.raise("USAGE", "--replace needs some text to look for")
  elseif args.command_words and not args.command_words[1] then
    failure.raise("USAGE", "no command follows --")
  end
  local options = choosing.options(args, "submit")
  options.first, options.timeout = nil, nil
  if options.policy and options.policy:find("%.lua$") then -- the job may be in another folder
    options.policy = require("cudev.util.files").absolute(options.policy)
  end
  return { options = options, replace = args.replace, command = args.command_words }
end

return changing
