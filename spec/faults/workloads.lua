-- Whole jobs for sweep.lua to break. Each raises if it fails, and otherwise gives its `answer` as text.
-- `keeps_manager` marks those that open a manager of their own, which stays open.

local cudev = require("cudev")

local folder = assert(os.getenv("CUDEV_LOCK_DIR"))
local workloads = {}

---Raises `nil, message, CODE` in the form that an operation on an array does.
local function must(value, message, code) return value or error(("%s (%s)"):format(message, code), 0) end

local function write(name, contents)
  local file <close> = assert(io.open(folder .. "/" .. name, "wb"))
  assert(file:write(contents))
  return folder .. "/" .. name
end

local function numbers(list) return (("%.6g "):rep(#list):format(table.unpack(list)):sub(1, -2)) end

---GPU 0 is the better one, so GPU 1 may be chosen only with the reason why GPU 0 failed.
local function judge(choice)
  if choice.gpus[1].index ~= 0 then
    error(tostring(choice.verdicts[1]), 0)
  end
  return choice.visible_devices
end

workloads.pick = {
  answer = "GPU-a",
  run = function() return judge(must(cudev.pick({ verify = true, min_free = "1GiB" }))) end,
}

workloads.lease = {
  answer = "GPU-a GPU-b NO_MATCH",
  run = function()
    local first <close> = must(cudev.acquire({ verify = true, note = "first" }))
    judge(first)
    local second <close> = must(cudev.acquire({ share = "1GiB" }))
    local third <close>, message, code = cudev.acquire()
    must(third or code == "NO_MATCH", message, code)
    return ("%s %s %s"):format(first.visible_devices, second.visible_devices, code)
  end,
}

workloads.watch = {
  keeps_manager = true,
  answer = "true GPU-a 1048576",
  run = function()
    local lease <close> = must(cudev.acquire({ cap = "1MiB" }))
    local limit, held = must(cudev.manager(0)):usage().limit, must(cudev.status()).leases[1]
    return ("%s %s %d"):format(held.cap, lease.visible_devices, limit)
  end,
}

-- `uses_store`: job 1 must be a queued `echo first`, and another process must hold the dispatcher's lock.
workloads.jobs = {
  uses_store = true,
  answer = "queued echo first",
  run = function()
    local first = must(cudev.jobs())[1]
    return first.state .. " " .. table.concat(first.command, " ")
  end,
}

workloads.submit = {
  uses_store = true,
  answer = "integer",
  run = function()
    local id = must(cudev.submit({ command = { "echo", "next" }, share = "1GiB", after = 1 }))
    return math.type(id)
  end,
}

local saved = write("saved.npy", "")
local header = "{'descr': '<i4', 'fortran_order': True, 'shape': (2, 2), }\n"
local fortran = write("fortran.npy", "\x93NUMPY\1\0" .. string.pack("<s2i4i4i4i4", header, 1, 2, 3, 4))

workloads.reduce = {
  keeps_manager = true,
  answer = "21 6 3.5 5 7 9 2 5 91 3 4 2 20",
  run = function()
    local m = must(cudev.manager(0))
    local a <close> = must(m:array({ 1, 2, 3, 4, 5, 6 }, "f32"))
    local grid = a:reshape({ 2, 3 })
    local columns, rows = grid:sum({ axis = 1 }):table(), grid:mean({ axis = 2 }):table()
    must(grid:save(saved))
    local loaded, transposed = must(m:load(saved)), must(m:load(fortran))
    local noise = must(m:random(4, "f64", 7))
    local flag = must(m:return_buffer("f64"))
    flag:fill(2)
    local borrowed <close> = must(m:wrap(a:pointer(), 6, "f32"))
    -- stylua: ignore
    return numbers({
      a:sum(), a:argmax(), a:stats().mean, columns[1], columns[2], columns[3], rows[1], rows[2], loaded:dot(grid),
      transposed:reshape({ 4 })[2], noise:count_nonzero(), flag[1], borrowed:slice(2):sum(),
    })
  end,
}

local checkpoint = write("saved.safetensors", "")
local column = write("column.mtx", "%%MatrixMarket matrix array real general\n2 1\n4.5\n-1\n")

---The tensor is large enough for threads and pinned memory.
workloads.files = {
  keeps_manager = true,
  answer = "2 4.5",
  run = function()
    local m = must(cudev.manager(0))
    local a <close> = must(m:scratch(200000))
    a[#a] = 2
    a:save(checkpoint)
    local loaded <close> = must(m:load(checkpoint, "array"))
    return numbers({ loaded[#a], must(m:load(column)):max() })
  end,
}

workloads.express = {
  keeps_manager = true,
  answer = "5 30 4 6 5 12 Expression f32[2x2]: -a",
  run = function()
    local m = must(cudev.manager(0))
    local a <close> = must(m:scratch({ 2, 2 }, "f32")):copy({ 1, 2, 3, 4 })
    local row <close> = must(m:wrap(a:pointer(), 2, "f32"))
    local squares, columns = (a ^ 2):sum({ async = true }), cudev.where(a:gt(0), a, 0):sum({ axis = 1 })
    a:max({ async = true }) -- never waited for
    local shifted <close> = must(m:array(a - row + 1))
    m:time(function() shifted:copy(shifted * row) end)
    local first = shifted:slice(1, 1) + 0
    shifted[3] = shifted[3] -- in the middle of what was last written as one
    assert(first:table()[1] == 1)

    local kernel = must(m:kernel("", "k", { "f32*" }))
    local _, message = pcall(kernel, { blocks = 1, threads = 1 }, row)
    if not message:find("%(UNSUPPORTED%)$") then
      error(message, 0)
    end
    local product = a:matmul(row)
    return numbers({ (a + 1):max(), squares:wait(), columns[1], columns[2], product[1], shifted:sum() })
      .. " "
      .. tostring(-a)
  end,
}

---For the cuda backend, on a fake driver whose reductions all give 0.
workloads.compile = {
  keeps_manager = true,
  answer = "0 Kernel k",
  run = function()
    local m = must(cudev.manager(0))
    local a <close> = must(m:array(-must(m:zeros(4))))
    return ("%g %s"):format(a:dot(a + 1), must(m:kernel("__global__ void k() {}", "k", {})))
  end,
}

local matrix = write("a.mtx", "%%MatrixMarket matrix coordinate real symmetric\n2 2 3\n1 1 4\n2 1 1\n2 2 3\n")

---Conjugate gradients, which solve two equations in two steps.
workloads.solve = {
  keeps_manager = true,
  answer = "1 2 4 6",
  run = function()
    local m = must(cudev.manager(0))
    local A <close> = must(m:load_matrix(matrix))
    local x, r = must(m:zeros(2)), must(m:array({ 6, 7 }))
    local p <close>, q = must(m:scratch(2)), must(m:scratch(2))
    p:copy(r)
    for _ = 1, 2 do
      A:spmv(p, q)
      local before = r:dot(r)
      local step = before / p:dot(q)
      x:axpy(step, p)
      r:axpy(-step, q)
      p:scale(r:dot(r) / before)
      p:axpy(1, r)
    end
    local diagonal = A:diagonal()
    diagonal:mul(x)
    return numbers({ x[1], x[2], diagonal[1], diagonal[2] })
  end,
}

return workloads
