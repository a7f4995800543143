---@meta _
-- Manager. A method that can fail returns nil, a message and a code.

---@alias cudev.Pointer lightuserdata|integer

---@class cudev.Usage
---@field live integer
---@field cached integer
---@field peak integer
---@field limit integer?
---@field driver_allocations integer

---Positions are counted from 0, as in C.
---@class cudev.Csr
---@field rows integer
---@field cols integer
---@field offsets integer[]|cudev.Array
---@field columns integer[]|cudev.Array
---@field values number[]|cudev.Array
---@field dtype cudev.Dtype?

---@class cudev.Manager
---@field device cudev.Device
---@field max_threads_per_block integer
local Manager = {}

---Uninitialised. Once closed, its memory serves the next with no driver call.
---@param shape cudev.Shape
---@param dtype cudev.Dtype?
---@return cudev.Array?, string?, string?
function Manager:scratch(shape, dtype) end

---@param values table|string|cudev.Expression A table, nested or not, bytes, or what is to be computed.
---@param dtype cudev.Dtype?
---@return cudev.Array?, string?, string?
function Manager:array(values, dtype) end

---@param shape cudev.Shape
---@param dtype cudev.Dtype?
---@return cudev.Array?, string?, string?
function Manager:zeros(shape, dtype) end

---@param shape cudev.Shape
---@param dtype cudev.Dtype?
---@param seed integer?
---@return cudev.Array?, string?, string?
function Manager:random(shape, dtype, seed) end

---@param path string An .npy, safetensors or Matrix Market array file.
---@param name string? Of a tensor in a safetensors file that has several.
---@return cudev.Array?, string?, string?
function Manager:load(path, name) end

---One pinned element, which a kernel writes and the host reads with no copy.
---@param dtype cudev.Dtype?
---@return cudev.Array?, string?, string?
function Manager:return_buffer(dtype) end

---The memory stays its owner's.
---@param pointer cudev.Pointer
---@param shape cudev.Shape
---@param dtype cudev.Dtype?
---@param options { stream: cudev.Pointer? }?
---@return cudev.Array?, string?, string?
function Manager:wrap(pointer, shape, dtype, options) end

---@param pointer cudev.Pointer A DLManagedTensorVersioned. Its deleter is called once, also on rejection.
---@param options { stream: cudev.Pointer? }?
---@return cudev.Array?, string?, string?
function Manager:from_dlpack(pointer, options) end

---@param path string A Matrix Market coordinate file.
---@param dtype cudev.Dtype?
---@return cudev.Matrix?, string?, string?
function Manager:load_matrix(path, dtype) end

---@param parts cudev.Csr
---@return cudev.Matrix?, string?, string?
function Manager:csr(parts) end

---@return lightuserdata?, string?, string?
function Manager:stream() end

---@return lightuserdata?, string?, string?
function Manager:cublas() end

---@return lightuserdata?, string?, string?
function Manager:cusparse() end

---@return true
function Manager:sync() end

---@param work function
---@return number seconds By the GPU's events.
function Manager:time(work) end

---@param source string CUDA C++.
---@param name string
---@param parameters string[] Types, with a star for an array.
---@return cudev.Kernel?, string?, string?
function Manager:kernel(source, name, parameters) end

---@param other cudev.Manager|cudev.DeviceName It may now reach this manager's memory.
---@return true?, string?, string?
function Manager:enable_peer_access(other) end

---@param size number|string? Live and cached together; nil for no limit.
---@return true
function Manager:set_limit(size) end

---@return cudev.Usage
function Manager:usage() end

---@return integer bytes What went back to the driver.
function Manager:collect() end

function Manager:close() end
