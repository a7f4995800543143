---The best-linked set.
---@type cudev.Policy
return {
  needs = {}, -- links are read for any request of several GPUs
  select = function(candidates, request, snapshot)
    local task = {
      sure = {},
      open = candidates,
      pool = candidates,
      count = request.count --[[@as integer]],
    }
    return require("cudev.machine.topology").best(task, snapshot)
  end,
}
