-- An iteration of examples/cg.lua, against the same method in C on cuBLAS and cuSPARSE.

local measure = require("bench.measure")
local peers = require("peers")

local SIDE, ITERATIONS = 1000, 100

---The five-point Laplacian on a square grid.
---@param m cudev.Manager
---@return cudev.Array offsets
---@return cudev.Array columns
---@return cudev.Array values
local function poisson(m)
  local offsets, columns, values = { 0 }, {}, {}
  local function add(exists, column, value)
    if exists then
      columns[#columns + 1], values[#values + 1] = column, value
    end
  end
  for row = 0, SIDE * SIDE - 1 do
    add(row >= SIDE, row - SIDE, -1)
    add(row % SIDE > 0, row - 1, -1)
    add(true, row, 4)
    add(row % SIDE < SIDE - 1, row + 1, -1)
    add(row // SIDE < SIDE - 1, row + SIDE, -1)
    offsets[row + 2] = #columns
  end
  return assert(m:array(offsets, "i32")), assert(m:array(columns, "i32")), (assert(m:array(values)))
end

---@param m cudev.Manager
return function(m)
  local solve, n = dofile("examples/cg.lua"), SIDE * SIDE
  local offsets, columns, values = poisson(m)
  local A <close> = assert(m:csr({ rows = n, cols = n, offsets = offsets, columns = columns, values = values }))
  local b <close> = assert(m:random(n, "f64", 1))
  local inverse <close> = assert(m:scratch(n)):fill(1 / 4)
  local room <close> = assert(m:scratch(5 * n))

  local our_residual, their_residual
  local ours, theirs = measure.race(10, function()
    local x <close>, iterations, residual, seconds = solve(m, A, b, { tolerance = 0, max_iterations = ITERATIONS })
    assert(#x == n and iterations == ITERATIONS)
    our_residual = residual
    return seconds / iterations
  end, function()
    local seconds, residual = peers.cg(
      n,
      #values,
      ITERATIONS,
      offsets:pointer(),
      columns:pointer(),
      values:pointer(),
      b:pointer(),
      inverse:pointer(),
      room:pointer()
    )
    their_residual = residual
    return seconds
  end)
  assert(
    math.abs(our_residual - their_residual) <= 1e-8 * their_residual,
    ("the residuals differ: %.17g and %.17g"):format(our_residual, their_residual)
  )

  measure.table(
    "An iteration of conjugate gradients, 2-D Poisson, 10^6 unknowns",
    "work",
    "µs",
    "cudev is so many times as fast",
    "target"
  )
  measure.row("`examples/cg.lua`", measure.micros(ours), "", "")
  measure.row(
    "C, on cuBLAS and cuSPARSE",
    measure.micros(theirs),
    measure.judge(theirs >= 1.6 * ours, "%.2f", theirs / ours),
    "1.6"
  )
end
