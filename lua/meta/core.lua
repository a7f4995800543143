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

---@return table guard Until it is closed, the host's floating-point traps and decimal comma are set aside.
function core.enter_as_guest() end

---@param devices table[]? Those of a replayed machine; nil is the real one.
---@return true?, string?, string?
function core.use_devices(devices) end

---@param uuid string
---@return boolean is Whether this process is under a cap whose lease has that GPU.
function core.is_capped(uuid) end

---@return "cuda"|"replay"
function core.backend() end

---@return integer version 0 where there is no driver.
function core.driver_version() end

---@return integer version 0 where no toolkit built the kernels.
function core.runtime_version() end

---@param timeout number?
---@return integer? count, string?, string?
function core.start_devices(timeout) end

---@param name "cuda"|"cudart"|"nvml"|"cublas"|"cusparse"|"nvrtc"
---@return { name: string, version: string, handle: lightuserdata }?
function core.interface(name) end

---@param name "cuda"|"cudart"|"nvml"|"cublas"|"cusparse"|"nvrtc"
---@return boolean
function core.has(name) end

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

---@param mask cudev.Expression
---@param x cudev.Operand
---@param y cudev.Operand
---@return cudev.Expression
function core.where(mask, x, y) end

---@param x cudev.Operand
---@param y cudev.Operand
---@return cudev.Expression
function core.minimum(x, y) end

---@param x cudev.Operand
---@param y cudev.Operand
---@return cudev.Expression
function core.maximum(x, y) end

---@param parse fun(value: any): integer?, string?
function core.use_size_parser(parse) end

---m:load checks its arguments, and then calls this.
---@param load fun(manager: cudev.Manager, path: string, name: string?): cudev.Array?, string?, string?
function core.use_loader(load) end

---By their names in safetensors: the bytes of an element in a file, and the type that it becomes.
---@type table<string, { size: integer, dtype: cudev.Dtype }>
core.stored_types = {}

---@param manager cudev.Manager
---@param path string A Matrix Market array file.
---@return cudev.Array?, string?, string?
function core.load_matrix_market(manager, path) end

---@param path string A regular file.
---@return cudev.File?, string?, string?
function core.open_file(path) end

---An array as it lies in a file.
---@class cudev.Tensor
---@field name string? In a safetensors file.
---@field position integer? From 1, in an .npy file that has several.
---@field type string A key of core.stored_types, if cudev reads it.
---@field shape integer[]
---@field count integer
---@field offset integer Of its first byte.
---@field big_endian boolean?
---@field fortran_order boolean?

---Its failures do not name it.
---@class cudev.File
---@field size integer
---@field version string Differs once the file has been changed or replaced.
local File = {}

---@param offset integer
---@param bytes integer
---@return string?, string?, string?
function File:read(offset, bytes) end

---@param offset integer? Where the header starts; 0 by default.
---@return cudev.Tensor?, string?, string?
function File:npy_header(offset) end

---@param manager cudev.Manager
---@param tensor cudev.Tensor
---@return cudev.Array?, string?, string?
function File:load(manager, tensor) end

---Reduces as much of a stretch as takes a few tenths of a second, and at least a chunk.
---@param manager cudev.Manager
---@param tensor cudev.Tensor
---@param first integer Counted from 0, in the file's own order.
---@param count integer
---@return cudev.Stats[]? chunks, string?, string?
function File:scan(manager, tensor, first, count) end

return core
