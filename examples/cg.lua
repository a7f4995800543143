#!/usr/bin/env lua5.4
-- Solves A x = b by the conjugate gradient method with a Jacobi preconditioner, on a GPU that it leases.
--   lua5.4 examples/cg.lua FILE.mtx [--machine dgx-a100] [--wait 10m]
-- Loaded with dofile, it returns `solve` and does nothing else.

local cudev = require("cudev")

local ASYNC = { async = true }

---@param A cudev.Matrix
---@return cudev.Array
local function inverse_diagonal(A)
  local diagonal = A:diagonal()
  if #diagonal > 0 and diagonal:min() <= 0 then
    local row = diagonal:le(0):argmax()
    error(("the matrix is not positive definite: row %d has %g on the diagonal"):format(row, diagonal[row]), 0)
  end
  return diagonal:copy(1 / diagonal)
end

---Starts from x = 0, and stops once the residual's norm is at most `tolerance` times that of b.
---@param m cudev.Manager
---@param A cudev.Matrix Symmetric and positive definite.
---@param b cudev.Array
---@param options { tolerance: number?, max_iterations: integer? }? By default 1e-10, and ten for each unknown.
---@return cudev.Array x
---@return integer iterations
---@return number residual_norm
---@return number loop_seconds
local function solve(m, A, b, options)
  options = options or {}
  local n, residual = #b, b:norm()
  if residual ~= residual or residual == math.huge then
    error("b has a NaN or an infinity, or its norm overflows", 0)
  end
  local target, max_iterations = (options.tolerance or 1e-10) * residual, options.max_iterations or (10 * n)
  local inverse <close> = inverse_diagonal(A)
  local x = assert(m:zeros(n, A.dtype))
  local r <close> = assert(m:scratch(n, A.dtype)):copy(b)
  local z = (r * inverse):live() -- never stored: each use reads r as it is then
  local p <close> = assert(m:array(z))
  local q <close> = assert(m:scratch(n, A.dtype))

  local rz, iterations = r:dot(z), 0
  local seconds = m:time(function()
    while residual > target and iterations < max_iterations do
      local alpha = rz / p:dot(A:spmv(p, q))
      r:copy(r - alpha * q)
      local pending_rz, pending_residual = r:dot(z, ASYNC), r:norm(ASYNC)
      x:copy(x + alpha * p) -- keeps the GPU busy while the two answers come back
      local next_rz = pending_rz:wait()
      p:copy(z + next_rz / rz * p)
      rz, residual, iterations = next_rz, pending_residual:wait(), iterations + 1
    end
  end)
  return x, iterations, residual, seconds
end

-- Only the interpreter lies below a script that is run; dofile and its caller lie below one that is loaded.
if debug.getinfo(3, "") then
  return solve
end

---Like assert, without the position in this file.
---@generic T
---@param value T?
---@param message string?
---@return T
local function need(value, message) return value or error(message, 0) end

---@param args { file: string, machine: string?, wait: string? }
local function main(args)
  local TOLERANCE = 1e-10
  if args.machine then
    need(cudev.replay(args.machine))
  end
  local lease <close> = need(cudev.acquire({ wait = args.wait, note = "cg " .. args.file }))
  local m <close> = need(cudev.manager(lease.gpus[1]))
  local A <close> = need(m:load_matrix(args.file))
  need(A.rows == A.cols, ("the matrix is %d by %d, not square"):format(A.rows, A.cols))
  local b = A:spmv(need(m:scratch(A.cols)):fill(1), need(m:scratch(A.rows)))

  local _, iterations, residual = solve(m, A, b, { tolerance = TOLERANCE })
  print(("%s on %s"):format(args.file, m.device))
  print(("%d iterations, residual %.3e"):format(iterations, residual))
  need(residual <= TOLERANCE * b:norm(), "no convergence; is the matrix symmetric and positive definite?")
end

local parser = require("argparse")("cg.lua", "Solves A x = b, where b is A times a vector of ones.")
parser:argument("file", "A symmetric positive definite matrix, in Matrix Market format.")
parser:option("--machine", "Replay this machine, a bundled name or a file, and compute on the CPU.")
parser:option("--wait", "How long to wait for a GPU, such as 10m.")
local ok, message = pcall(main, parser:parse())
if not ok then
  io.stderr:write("cg.lua: ", tostring(message), "\n")
  os.exit(1, true)
end
