---The best-linked set; of single GPUs, the one that breaks up the least.
---@type cudev.Policy
return {
  needs = { "links", "numa_node" },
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
