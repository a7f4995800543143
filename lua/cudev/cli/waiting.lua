-- What a command says when it has to wait for GPUs: one line, once, since many may wait on one terminal.

local console = require("cudev.cli.console")
local text = require("cudev.util.text")

---@param request cudev.Request
---@return fun(decision: cudev.Decision)
return function(request)
  local has_said = false
  return function(decision)
    if has_said then
      return
    end
    local what = "any GPU"
    if request.count ~= "all" then
      what = text.count(request.least, "GPU")
    end
    console.note(("waiting for %s (%s)"):format(what, require("cudev.pick.obstacles")(decision)))
    has_said = true
  end
end
