---@meta _
-- The part of cudev.core that reads the machine without starting CUDA.

---@class cudev.Core
local core = {}

---@param groups table<string, boolean?> The readings that are wanted.
---@param timeout number
---@param only integer? The index of the one GPU to read.
---@return table? machine, string?, string?
function core.probe(groups, timeout, only) end

---@param index integer
---@param timeout number
---@return table? readings One GPU's health, and perhaps its `error`.
---@return string?, string?
function core.probe_health(index, timeout) end

---Starts NVML in the background, ahead of a probe.
function core.wake_driver() end

---Shuts NVML down until the next probe.
---@param timeout number
function core.close_driver(timeout) end

---@param value string As in CUDA_VISIBLE_DEVICES.
---@param uuids string[]
---@param ordinals integer How many of the UUIDs, from the first, a number can name.
---@return string[] visible
---@return boolean numeric
---@return boolean repeated
function core.read_visible(value, uuids, ordinals) end
