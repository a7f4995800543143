---@meta _
-- Expression, with all that an Array shares with it; Pending; and Kernel.

---@alias cudev.Operand cudev.Expression|cudev.Array|number

---Asks a reduction for an Array: 1 with a value for each column, 2 for each row.
---@alias cudev.Along { axis: 1|2 }

---Asks a reduction for a Pending.
---@alias cudev.Async { async: true }

---@class cudev.Expression
---@field dtype cudev.Dtype
---@field shape integer[]
---@field abs fun(self: cudev.Expression): cudev.Expression
---@field floor fun(self: cudev.Expression): cudev.Expression
---@field ceil fun(self: cudev.Expression): cudev.Expression
---@field sqrt fun(self: cudev.Expression): cudev.Expression
---@field exp fun(self: cudev.Expression): cudev.Expression
---@field log fun(self: cudev.Expression): cudev.Expression
---@field sin fun(self: cudev.Expression): cudev.Expression
---@field cos fun(self: cudev.Expression): cudev.Expression
---@field tanh fun(self: cudev.Expression): cudev.Expression
---@field isnan fun(self: cudev.Expression): cudev.Expression
---@field isfinite fun(self: cudev.Expression): cudev.Expression
---@field lt fun(self: cudev.Expression, other: cudev.Operand): cudev.Expression
---@field le fun(self: cudev.Expression, other: cudev.Operand): cudev.Expression
---@field gt fun(self: cudev.Expression, other: cudev.Operand): cudev.Expression
---@field ge fun(self: cudev.Expression, other: cudev.Operand): cudev.Expression
---@field eq fun(self: cudev.Expression, other: cudev.Operand): cudev.Expression
---@field ne fun(self: cudev.Expression, other: cudev.Operand): cudev.Expression
---@field astype fun(self: cudev.Expression, dtype: cudev.Dtype): cudev.Expression
---@field live fun(self: cudev.Expression): cudev.Expression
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
local Expression = {}

---@return table values Nested by shape.
function Expression:table() end

---@return string
function Expression:bytes() end

---@return number
---@overload fun(self: cudev.Expression, options: cudev.Along): cudev.Array
---@overload fun(self: cudev.Expression, options: cudev.Async): cudev.Pending
function Expression:sum() end

---@return number
---@overload fun(self: cudev.Expression, options: cudev.Along): cudev.Array
---@overload fun(self: cudev.Expression, options: cudev.Async): cudev.Pending
function Expression:mean() end

---@return number
---@overload fun(self: cudev.Expression, options: cudev.Along): cudev.Array
---@overload fun(self: cudev.Expression, options: cudev.Async): cudev.Pending
function Expression:min() end

---@return number
---@overload fun(self: cudev.Expression, options: cudev.Along): cudev.Array
---@overload fun(self: cudev.Expression, options: cudev.Async): cudev.Pending
function Expression:max() end

---@return integer
---@overload fun(self: cudev.Expression, options: cudev.Along): cudev.Array
---@overload fun(self: cudev.Expression, options: cudev.Async): cudev.Pending
function Expression:argmin() end

---@return integer
---@overload fun(self: cudev.Expression, options: cudev.Along): cudev.Array
---@overload fun(self: cudev.Expression, options: cudev.Async): cudev.Pending
function Expression:argmax() end

---@return integer
---@overload fun(self: cudev.Expression, options: cudev.Along): cudev.Array
---@overload fun(self: cudev.Expression, options: cudev.Async): cudev.Pending
function Expression:count_nonzero() end

---@param options { ddof: number? }?
---@return number
---@overload fun(self: cudev.Expression, options: { axis: 1|2, ddof: number? }): cudev.Array
---@overload fun(self: cudev.Expression, options: { async: true, ddof: number? }): cudev.Pending
function Expression:var(options) end

---@param options { ddof: number? }?
---@return number
---@overload fun(self: cudev.Expression, options: { axis: 1|2, ddof: number? }): cudev.Array
---@overload fun(self: cudev.Expression, options: { async: true, ddof: number? }): cudev.Pending
function Expression:std(options) end

---@param order number? 1, 2 (the default) or math.huge.
---@return number
---@overload fun(self: cudev.Expression, options: cudev.Along): cudev.Array
---@overload fun(self: cudev.Expression, order: number?, options: cudev.Along): cudev.Array
---@overload fun(self: cudev.Expression, options: cudev.Async): cudev.Pending
---@overload fun(self: cudev.Expression, order: number?, options: cudev.Async): cudev.Pending
function Expression:norm(order) end

---@param other cudev.Expression
---@return number
---@overload fun(self: cudev.Expression, other: cudev.Expression, options: cudev.Async): cudev.Pending
function Expression:dot(other) end

---@return cudev.Stats
---@overload fun(self: cudev.Expression, options: cudev.Async): cudev.Pending
function Expression:stats() end

---@class cudev.Pending
local Pending = {}

---@return boolean
function Pending:ready() end

---@return any answer What the reduction would have returned.
function Pending:wait() end

---@alias cudev.Kernel fun(launch: { blocks: integer, threads: integer, shared: integer? }, ...: cudev.Array|number)
