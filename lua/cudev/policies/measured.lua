local BYTES = 256 << 20 -- several times the largest L2 cache

---The fastest on a short reduction. A GPU that cannot be timed, such as one leased to another job, comes last.
---@type cudev.Policy
return {
  needs = {},
  score = function(gpu) return (require("cudev.compute.self_tests").bandwidth(gpu, BYTES)) end,
  describe = function(score) return ("%.0f GB/s"):format(score / 1e9) end,
}
