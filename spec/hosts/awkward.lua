-- Work that overflows, underflows, divides by zero or meets NaN. It prints each answer, and does
-- no such arithmetic itself once it has been loaded.

local INF, NAN, TINY = math.huge, 0 / 0, 5e-324
local VALUES = { {}, { 1e308, 1e308 }, { 1e308, -1e308 }, { INF, -INF }, { NAN, 1 }, { TINY, 1e-40 }, { 3e38, 3e38 } }
local REDUCTIONS = { "sum", "mean", "var", "std", "norm", "min", "argmax", "count_nonzero", "stats" }

---Bits, since even comparing a signalling NaN would trap.
local function text_of(value)
  if math.type(value) == "float" then
    return ("%x"):format(string.unpack("i8", string.pack("d", value)))
  elseif type(value) ~= "table" then
    return tostring(value)
  end
  local parts = {}
  for key, item in pairs(value) do
    table.insert(parts, key .. "=" .. text_of(item))
  end
  table.sort(parts)
  return table.concat(parts, " ")
end

local function show(...) print(text_of({ pcall(...) })) end

local function reduce(cudev, a)
  for _, name in ipairs(REDUCTIONS) do
    show(a[name], a)
  end
  local row = a:reshape({ 1, #a })
  print(a, text_of({ a:table(), a:dot(a), a:var({ ddof = 2 }), row:mean({ axis = 2 }):table() }))
  print(text_of({ a:stats({ async = true }):wait(), cudev.merge_stats({ a:stats(), a:stats() }) }))
end

return function(cudev, folder)
  local m = assert(cudev.manager(0))
  for _, dtype in ipairs({ "f64", "f32", "f16", "bf16" }) do
    for _, values in ipairs(VALUES) do
      local ok, a = pcall(m.array, m, values, dtype)
      if ok then
        reduce(cudev, a)
      end
    end
  end
  reduce(cudev, m:array(string.pack("I4", 0x7f800001), "f32"))
  reduce(cudev, m:array(string.pack("i8", 0x7ff0000000000001), "f64"))
  print(text_of(cudev.merge_stats({})))

  local x = m:array({ 3e38, 0, -1, NAN }, "f32")
  local formula = (x * x / 0):log() + x:lt(1e300) * TINY + x * NAN
  print(formula, text_of({ formula:table(), m:array(x, "i32"):table() }))
  show(m.array, m, { INF }, "i32")
  print(x:scale(1e30):axpy(INF, m:zeros(4, "f32")):mul(x):reshape({ 2, 2 }):matmul(m:zeros(2, "f32")))

  local A = m:csr({ rows = 2, cols = 2, offsets = { 0, 2, 2 }, columns = { 0, 0 }, values = { 1e308, 1e308 } })
  print(A:diagonal(), A:spmv(m:array({ 9, 9 }), m:zeros(2)))
  for _, entries in ipairs({ "1 1 1e999\n1 1 0", "1 1 1e308\n1 1 1e308", "1 1 1e300\n1 1 0", "1 1 nan\n1 1 1e-320" }) do
    local file <close> = assert(io.open(folder .. "/a.mtx", "w"))
    assert(file:write("%%MatrixMarket matrix coordinate real general\n2 2 2\n", entries)):flush()
    show(m.load_matrix, m, folder .. "/a.mtx", "f32")
  end
end
