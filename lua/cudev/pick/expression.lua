-- Evaluates a `where` expression for one GPU. This runs in a Lua state of its own, which has only the basic functions,
-- `string` and `math`. So the function uses nothing from around it, and may change that state as it likes.

---@class cudev.ExpressionTask
---@field expression string
---@field values table<string, any> The constants, and the GPU's fields.
---@field functions string[] The globals that it may use.
---@field optional table<string, true> The fields that may be absent.

---@param task cudev.ExpressionTask
---@return boolean|string result Whether it holds, or the message of its error.
---@return string? absent The name that has no value, or else a table that it read, of which a part may be absent.
return function(task)
  local MOST_PATTERN_STEPS = 1e10
  local gsub, library = string.gsub, _G

  -- A C function cannot be interrupted, so a pattern that could backtrack for ever is refused beforehand.
  for _, name in ipairs({ "find", "match", "gmatch" }) do
    local search = string[name]
    library.string[name] = function(subject, pattern, start, plain)
      local _, repeats = gsub(gsub(tostring(pattern), "%%.", "x"), "[*+?-]", "")
      if plain == true and name == "find" then
        repeats = 0
      end
      if (#tostring(subject) + 1) ^ (1 + repeats) * #tostring(pattern) > MOST_PATTERN_STEPS then
        error("the pattern could take too long", 0)
      end
      return search(subject, pattern, start, plain)
    end
  end
  local function refuse() error("an expression cannot use rep or gsub", 0) end
  library.string.rep, library.string.gsub, library.string.dump = refuse, refuse, nil
  library.math.random, library.math.randomseed = nil, nil

  local scope, absent, table_read = {}, nil, nil
  for _, name in ipairs(task.functions) do
    scope[name] = library[name]
  end
  setmetatable(scope, {
    __index = function(_, name)
      local value = task.values[name]
      if value == nil and not task.optional[name] then
        absent = tostring(name)
        error(absent, 0)
      elseif type(value) == "table" then
        table_read = name
      end
      return value
    end,
  })
  local ok, result = pcall(assert(load("return " .. task.expression, "=where", "t", scope)))
  if ok then
    return result ~= nil and result ~= false
  elseif not absent and table_read and tostring(result):find("attempt to .*nil") then
    absent = table_read
  end
  return tostring(result), absent
end
