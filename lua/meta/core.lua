---@meta cudev.core
-- The private module written in C. A function that can fail returns nil, a message and a code.

---@class cudev.Core
---@field version string
---@field system cudev.System
local core = {}

---@param what string
---@param name string
---@param names string[]
---@return string message Suggests one of the names that is near, or else lists them if they are few.
function core.unknown_name(what, name, names) end

---@param devices table[]? Those of a replayed machine; nil is the real one.
---@return true?, string?, string?
function core.use_devices(devices) end

---@return "cuda"|"replay"
function core.backend() end

---@return integer version 0 where there is no driver.
function core.driver_version() end

---@return integer version 0 where no toolkit built the kernels.
function core.runtime_version() end

---@param timeout number?
---@return integer? count, string?, string?
function core.start_devices(timeout) end

---@param name "cuda"|"cudart"|"nvml"|"cublas"|"cusparse"
---@return { name: string, version: string, handle: lightuserdata }?
function core.interface(name) end

---@param text string
---@return cudev.PciLocation?, string?, string?
function core.parse_pci(text) end

---@param which cudev.DeviceName
---@return cudev.Device?, string?, string?
function core.device(which) end

---@return cudev.Device?, string?, string?
function core.max_multiprocessor_device() end

---@param sm integer Such as 90.
---@param is_specific boolean? As sm_90a is.
---@return cudev.Traits?
function core.arch_traits(sm, is_specific) end

---@return string[]
function core.attribute_names() end

---The reverse of `dev:attr`.
---@param name string
---@param value any
---@return integer? number nil for an unknown name.
---@return integer? raw nil if the value does not suit the attribute.
function core.encode_attribute(name, value) end

---@param which cudev.DeviceName
---@return cudev.Manager?, string?, string?
function core.manager(which) end

---@return cudev.Manager[]
function core.open_managers() end

---@param parse fun(value: any): integer?, string?
function core.use_size_parser(parse) end

---@param path string
---@return { count: integer, dtype: cudev.Dtype }?, string?, string?
function core.describe_npy(path) end

---@param manager cudev.Manager
---@return cudev.Scan?, string?, string?
function core.open_scan(manager) end

---Reduces a stretch of an .npy file, a piece at a time.
---@class cudev.Scan
local Scan = {}

---@param path string
---@param first integer Counted from 0.
---@param count integer
---@return true?, string?, string?
function Scan:start(path, first, count) end

---@return cudev.Stats? piece, string?, string?
function Scan:step() end

return core
