---@meta _
-- Array and Matrix.

---@alias cudev.Dtype "f16"|"bf16"|"f32"|"f64"|"i32"|"i64"|"u8"

---A length, or a list of dimensions.
---@alias cudev.Shape integer|integer[]

---Asks a reduction for an Array: 1 with a value for each column, 2 for each row.
---@alias cudev.Along { axis: 1|2 }

---@class cudev.Array
---@field dtype cudev.Dtype
---@field shape integer[]
---@field [integer] number In row-major order.
---@operator len: integer
local Array = {}

---@return table values Nested by shape.
function Array:table() end

---@return string
function Array:bytes() end

---@param first integer
---@param last integer?
---@return cudev.Array view
function Array:slice(first, last) end

---@param shape cudev.Shape
---@return cudev.Array view
function Array:reshape(shape) end

---@param value number
---@return cudev.Array self
function Array:fill(value) end

---@param manager cudev.Manager
---@return cudev.Array? copy, string?, string?
function Array:to(manager) end

---@param path string Gets safetensors if it ends in .safetensors, and else .npy. It is replaced in one step.
---@return true
function Array:save(path) end

---@return lightuserdata
function Array:pointer() end

---@return lightuserdata tensor A DLManagedTensorVersioned, which keeps the memory until its deleter is called.
function Array:to_dlpack() end

function Array:close() end

---@return number
---@overload fun(self: cudev.Array, options: cudev.Along): cudev.Array
function Array:sum() end

---@return number
---@overload fun(self: cudev.Array, options: cudev.Along): cudev.Array
function Array:mean() end

---@return number
---@overload fun(self: cudev.Array, options: cudev.Along): cudev.Array
function Array:min() end

---@return number
---@overload fun(self: cudev.Array, options: cudev.Along): cudev.Array
function Array:max() end

---@return integer
---@overload fun(self: cudev.Array, options: cudev.Along): cudev.Array
function Array:argmin() end

---@return integer
---@overload fun(self: cudev.Array, options: cudev.Along): cudev.Array
function Array:argmax() end

---@return integer
---@overload fun(self: cudev.Array, options: cudev.Along): cudev.Array
function Array:count_nonzero() end

---@param options { ddof: number? }?
---@return number
---@overload fun(self: cudev.Array, options: { axis: 1|2, ddof: number? }): cudev.Array
function Array:var(options) end

---@param options { ddof: number? }?
---@return number
---@overload fun(self: cudev.Array, options: { axis: 1|2, ddof: number? }): cudev.Array
function Array:std(options) end

---@param order number? 1, 2 (the default) or math.huge.
---@return number
---@overload fun(self: cudev.Array, options: cudev.Along): cudev.Array
---@overload fun(self: cudev.Array, order: number?, options: cudev.Along): cudev.Array
function Array:norm(order) end

---@param other cudev.Array
---@return number
function Array:dot(other) end

---@return cudev.Stats
function Array:stats() end

---@param x cudev.Array
---@return cudev.Array self
function Array:copy(x) end

---@param alpha number
---@return cudev.Array self
function Array:scale(alpha) end

---Adds alpha times x.
---@param alpha number
---@param x cudev.Array
---@return cudev.Array self
function Array:axpy(alpha, x) end

---Multiplies element by element.
---@param x cudev.Array
---@return cudev.Array self
function Array:mul(x) end

---@class cudev.Matrix
---@field rows integer
---@field cols integer
---@field nonzeros integer
---@field dtype "f32"|"f64"
local Matrix = {}

---Sets y to this matrix times x.
---@param x cudev.Array
---@param y cudev.Array
---@return cudev.Array y
function Matrix:spmv(x, y) end

---@return cudev.Array
function Matrix:diagonal() end

function Matrix:close() end
