-- Prints the shell exports under which `require "cudev"` finds a checkout.
--   usage: lua5.4 tools/env.lua CHECKOUT BUILD

local root, build = arg[1], arg[2]
package.path = "lua/?.lua;" .. package.path
local quote = require("cudev.util.text").shell_word

---Lua 5.4 ignores the plain variable where the versioned one is set, so that takes over what the plain one held.
---@param name string
---@param first string
local function export(name, first)
  local rest = os.getenv(name .. "_5_4") or os.getenv(name) or ";"
  print(("export %s_5_4=%s"):format(name, quote(first .. ";" .. rest)))
end

export("LUA_PATH", ("%s/lua/?.lua;%s/lua/?/init.lua"):format(root, root))
export("LUA_CPATH", (build:find("^/") and build or root .. "/" .. build) .. "/?.so")
print(('export PATH=%s:"$PATH"'):format(quote(root .. "/scripts")))
