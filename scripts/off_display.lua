-- A policy: never the GPU that draws the desktop; of the others, the one with the most memory available.

---@type cudev.Policy
return {
  needs = { "display", "processes" },
  filter = function(gpu)
    if gpu.display == nil then
      for _, process in ipairs(gpu.processes or {}) do
        if process.type == "graphics" or process.graphics then
          return false, "runs graphics, and may drive a display"
        end
      end
    end
    return not gpu.display, "drives a display"
  end,
  score = require("cudev.policies.most-free").score,
}
