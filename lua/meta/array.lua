---@meta _
-- Array and Matrix.

---@alias cudev.Dtype "f16"|"bf16"|"f32"|"f64"|"i32"|"i64"|"u8"

---A length, or a list of dimensions.
---@alias cudev.Shape integer|integer[]

---@class cudev.Array: cudev.Expression
---@field manager cudev.Manager
---@field [integer] number In row-major order.
---@operator len: integer
---@operator add(cudev.Operand): cudev.Expression
---@operator sub(cudev.Operand): cudev.Expression
---@operator mul(cudev.Operand): cudev.Expression
---@operator div(cudev.Operand): cudev.Expression
---@operator idiv(cudev.Operand): cudev.Expression
---@operator mod(cudev.Operand): cudev.Expression
---@operator pow(cudev.Operand): cudev.Expression
---@operator band(cudev.Expression): cudev.Expression
---@operator bor(cudev.Expression): cudev.Expression
---@operator bxor(cudev.Expression): cudev.Expression
---@operator unm: cudev.Expression
---@operator bnot: cudev.Expression
local Array = {}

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

---@param x cudev.Expression|table|string Of the same length; a string is bytes.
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

---@param other cudev.Array
---@return cudev.Array product
function Array:matmul(other) end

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
