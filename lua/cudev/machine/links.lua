-- How strong the link between two GPUs is.

local links = {}

local PCIE = { X = 0, SYS = 1, NODE = 2, PHB = 3, PXB = 4, PIX = 5 }

---@param word string
---@return integer lanes 0 for a path over PCIe.
function links.nvlinks(word) return math.tointeger(tonumber(word:match("^NV(%d+)$"))) or 0 end

---@param word string
---@return boolean
function links.is_word(word) return PCIE[word] ~= nil or word:find("^NV[1-9]%d?%d?$") ~= nil end

---@param word string
---@return boolean
function links.is_pcie(word) return PCIE[word] ~= nil end

local weights = setmetatable({}, {
  __index = function(known, word)
    known[word] = PCIE[word] or (10 * links.nvlinks(word))
    return known[word]
  end,
})

---Where the two sides disagree, the weaker one counts. With no matrix, every link is SYS.
---@param snapshot cudev.Snapshot
---@return fun(a: cudev.Gpu, b: cudev.Gpu): integer, string weight_and_word
function links.between(snapshot)
  local matrix, row = snapshot.links, {}
  for position, gpu in ipairs(snapshot.gpus) do
    row[gpu.index] = position
  end
  return function(a, b)
    if not matrix then
      return PCIE.SYS, "SYS"
    end
    local there, back = matrix[row[a.index]][row[b.index]], matrix[row[b.index]][row[a.index]]
    if weights[back] < weights[there] then
      return weights[back], back
    end
    return weights[there], there
  end
end

---On a replayed machine, peers are whole GPUs joined by NVLink, or by PCIe under one host bridge.
---@param snapshot cudev.Snapshot
---@return fun(a: cudev.Gpu, b: cudev.Gpu): boolean
function links.peer_test(snapshot)
  local between = links.between(snapshot)
  return function(a, b) return not a.slice and not b.slice and between(a, b) >= PCIE.PHB end
end

return links
