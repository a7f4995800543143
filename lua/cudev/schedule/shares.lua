-- What a share comes to on a GPU.

local shares = {}

---What a paused job leaves on its GPU makes that busy beyond so many bytes.
shares.MOST_STAYING = 2 << 30

---A GPU's idle use wanders by a few MiB, so that the last of n shares of 1/n finds a little less than the first.
local FRACTION_SLACK = 0.02

---@param share cudev.Share?
---@param capacity integer?
---@return integer asked 0 for no share, or if the capacity is unknown.
---@return integer least What will do.
function shares.bytes(share, capacity)
  if not share or not capacity then
    return 0, 0
  elseif share.bytes then
    return share.bytes, share.bytes
  end
  local asked = math.floor(share.fraction * capacity)
  return asked, math.ceil(math.max(asked - FRACTION_SLACK * capacity, 0.9 * asked))
end

return shares
