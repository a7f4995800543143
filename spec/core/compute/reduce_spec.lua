local compute = require("spec.support.compute")
local cudev = require("cudev")
local grid = require("support.native_grid")
local helper = require("spec.support.helper")
local oracle = require("spec.support.oracle")

local TYPES, REALS, SIZE, raises = compute.TYPES, compute.REALS, compute.SIZE, compute.raises
local INF, NAN = math.huge, 0 / 0

local WARP, THREADS, row_run, column_run = 32, grid.BLOCK_THREADS, grid.row_run, grid.column_run
local function resident_blocks(device) return grid.RESIDENT_BLOCKS * device:attr("multiprocessor_count") end

local function part(list, first, count, step)
  local values = {}
  for i = 1, count do
    values[i] = list[first + (i - 1) * (step or 1)]
  end
  return values
end

local function is_nan(value) return value ~= value end

local function check_whole(array, values, where)
  local answers, scales = oracle.reduce(values)
  for name, call in pairs(oracle.CALLS) do
    oracle.check(name, array.dtype, answers[name], call(array), scales[name], where)
  end
  local stats = array:stats()
  for name in ("sum mean var min max argmin argmax"):gmatch("%S+") do
    oracle.check(name, array.dtype, answers[name], stats[name], scales[name], "in stats, " .. where)
  end
  assert.same({ #values, 0, 0 }, { stats.count, stats.nans, stats.infs })
end

local function check_axis(matrix, values, axis)
  local rows, cols = table.unpack(matrix.shape)
  local results = {}
  for name, call in pairs(oracle.CALLS) do
    local result <close> = call(matrix, { axis = axis })
    results[name] = result:table()
  end
  assert.equal(matrix.shape[3 - axis], #results.sum)
  for line = 1, #results.sum do
    local first, step = line, cols
    if axis == 2 then
      first, step = (line - 1) * cols + 1, 1
    end
    local answers, scales = oracle.reduce(part(values, first, matrix.shape[axis], step))
    local where = ("line %d of %dx%d along %d"):format(line, rows, cols, axis)
    for name, result in pairs(results) do
      oracle.check(name, matrix.dtype, answers[name], result[line], scales[name], where)
    end
  end
end

for _, backend in ipairs(helper.backends) do
  describe("reductions on the " .. backend.name .. " backend", function()
    local it = helper.needing("gpu", backend.available)
    local m
    setup(function() m = backend.available and backend.open() end)
    teardown(compute.finish)

    -- Long enough for whole runs in two blocks and a tail, so that a planted value meets each path.
    local LONG, PLACES = 9001, { 1, 2, 700, 8200, 9001 }
    local function filled(dtype, value, count) return assert(m:scratch(count or LONG, dtype)):fill(value) end

    for _, dtype in ipairs(TYPES) do
      local pack, run = 16 // SIZE[dtype], row_run(dtype)

      it("agree with the oracle around each pack, run, warp and block of " .. dtype, function()
        local values = oracle.draw(helper.random(1), dtype, 2 * THREADS * run + 2 * pack)
        local array <close> = assert(m:array(values, dtype))
        for _, boundary in ipairs({
          2,
          pack,
          run,
          THREADS,
          WARP * run,
          3 * WARP * run,
          THREADS * run,
          2 * THREADS * run,
        }) do
          for length = boundary - 1, boundary + 1 do
            check_whole(array:slice(1, length), part(values, 1, length), "length " .. length)
          end
        end
      end)

      it("agree with the oracle on views of " .. dtype .. " at every alignment", function()
        local values = oracle.draw(helper.random(2), dtype, WARP * run + 2 * pack)
        local array <close> = assert(m:array(values, dtype))
        for first = 2, pack do
          local head, chunk = pack - first + 1, WARP * run
          for _, length in ipairs({ 1, head, head + 1, head + chunk - 1, head + chunk, head + chunk + 1 }) do
            local where = ("length %d from %d"):format(length, first)
            check_whole(array:slice(first, first + length - 1), part(values, first, length), where)
          end
        end
      end)

      it("give the dot product of " .. dtype .. " whatever the two alignments", function()
        local values = oracle.draw(helper.random(3), dtype, THREADS * run + 200)
        local array <close> = assert(m:array(values, dtype))
        for _, length in ipairs({ 1, run, WARP * run, WARP * run + pack, THREADS * run + 99 }) do
          for _, firsts in ipairs({ { 1, 1 }, { 1, 65 }, { 1, 2 }, { 2, 1 }, { 2, 66 }, { 2, pack + 3 } }) do
            local i, j = table.unpack(firsts)
            local expected, scale = oracle.dot(part(values, i, length), part(values, j, length))
            local actual = array:slice(i, i + length - 1):dot(array:slice(j, j + length - 1))
            oracle.check("dot", dtype, expected, actual, scale, ("length %d from %d and %d"):format(length, i, j))
          end
        end
      end)

      it("agree with the oracle along both axes of " .. dtype, function()
        local tall = column_run(dtype)
        local shapes = {
          { 1, 1 },
          { 1, 37 },
          { 3, 257 },
          { 2 * tall + 1, 129 },
          { 4 * tall, 65 },
          { 8 * tall - 1, 33 },
          { 16 * tall + 3, 17 },
          { 3, THREADS * run + 5, only = 2 },
          { 2 * THREADS * tall + 1, 1, only = 1 },
          { THREADS * tall + 7, 2, only = 1 },
          { 1000, 3 },
        }
        local values = oracle.draw(helper.random(4), dtype, 3 * THREADS * run + 16)
        local array <close> = assert(m:array(values, dtype))
        for _, shape in ipairs(shapes) do
          local count = shape[1] * shape[2]
          for axis = shape.only or 1, shape.only or 2 do
            check_axis(array:slice(2, count + 1):reshape(shape), part(values, 2, count), axis)
          end
        end
      end)

      it("find the first of equal extremes in " .. dtype, function()
        local array <close> = filled(dtype, 5)
        assert.same({ 1, 1 }, { array:argmin(), array:argmax() })
        for i = #PLACES, 2, -1 do
          array[PLACES[i]], array[PLACES[i] - 1] = 9, 2
          local stats = array:stats()
          assert.same({ PLACES[i] - 1, PLACES[i] }, { array:argmin(), array:argmax() })
          assert.same({ PLACES[i] - 1, PLACES[i], 2, 9 }, { stats.argmin, stats.argmax, stats.min, stats.max })
        end
      end)

      it("follow NumPy on an empty array of " .. dtype, function()
        local empty <close> = assert(m:zeros(0, dtype))
        assert.same(
          { 0, 0, 0, 0, 0 },
          { empty:sum(), empty:norm(), empty:norm(INF), empty:dot(empty), empty:count_nonzero() }
        )
        assert.is_true(is_nan(empty:mean()) and is_nan(empty:var()))
        for _, name in ipairs({ "min", "max", "argmin", "argmax" }) do
          raises("empty", empty[name], empty)
          raises("empty", empty[name], empty:reshape({ 3, 0 }), { axis = 2 })
        end
        assert.same({ 0, 0, 0 }, empty:reshape({ 3, 0 }):sum({ axis = 2 }):table())
        assert.same({ 0, 0, 0 }, empty:reshape({ 0, 3 }):sum({ axis = 1 }):table())
        assert.same({}, empty:reshape({ 0, 3 }):max({ axis = 2 }):table())
        local stats = empty:stats()
        assert.same({ 0, 0 }, { stats.count, stats.sum, stats.min, stats.argmax })
      end)

      it("count every element of " .. dtype .. " around a full grid, and in several waves", function()
        -- Replay has no grid, so there the smallest one will do.
        local blocks = 1
        if backend.name == "cuda" then
          blocks = resident_blocks(m.device)
        end
        local full, waves = blocks * THREADS * run, 3
        local array <close> = filled(dtype, 1, waves * grid.RUNS_PER_WAVE * full + 3 * WARP * run + 6)
        assert.equal(waves * blocks, grid.plan(blocks, "SUM", dtype, 1, #array).splits)
        assert.is_true(2 * grid.plan(blocks, "ARGMAX", dtype, 2, #array // 2, 2).splits > blocks)
        for _, length in ipairs({ full - 1, full, full + 1, #array }) do
          local view = array:slice(1, length)
          view[length], view[length // 2] = 3, 0
          assert.same({ length + 1, length, length // 2 }, { view:sum(), view:argmax(), view:argmin() })
          if length == #array then
            local halves = view:reshape({ 2, length // 2 })
            assert.same({ length // 2 - 1, length // 2 + 2 }, halves:sum({ axis = 2 }):table())
            assert.same({ 1, length // 2 }, halves:argmax({ axis = 2 }):table())
          else
            assert.same(
              { length - 1, length + 7, length },
              { view:count_nonzero(), view:dot(view), view:stats().count }
            )
          end
          view[length], view[length // 2] = 1, 1
        end
      end)
    end

    for _, dtype in ipairs(REALS) do
      it("spread a NaN in " .. dtype .. ", which only stats leaves out", function()
        for _, place in ipairs(PLACES) do
          local array <close> = filled(dtype, 2)
          array[place], array[LONG] = NAN, NAN
          for name, call in pairs(oracle.CALLS) do
            local expected = ({ argmin = place, argmax = place, count_nonzero = LONG })[name] or NAN
            oracle.check(name, dtype, expected, call(array), nil, "NaN at " .. place)
            oracle.check(name, dtype, expected, call(array:reshape({ LONG, 1 }), { axis = 1 })[1], nil, "in a column")
          end
          assert.is_true(is_nan(array:dot(array)))
          local nans, first = 2, 1
          if place == LONG then
            nans = 1
          elseif place == 1 then
            first = 2
          end
          local count = LONG - nans
          assert.same({
            count = count,
            nans = nans,
            infs = 0,
            sum = 2 * count,
            mean = 2,
            var = 0,
            min = 2,
            max = 2,
            argmin = first,
            argmax = first,
          }, array:stats())
        end
        local stats = filled(dtype, NAN):stats()
        assert.same({ 0, LONG, 0 }, { stats.count, stats.nans, stats.sum, stats.min, stats.argmax })
        assert.is_true(is_nan(stats.mean))
      end)

      it("treat infinities in " .. dtype .. " as NumPy does", function()
        for _, place in ipairs(PLACES) do
          local a <close> = filled(dtype, 2)
          a[place] = -INF
          assert.same({ -INF, -INF, -INF, place, 2 }, { a:sum(), a:mean(), a:min(), a:argmin(), a:max() })
          assert.same({ INF, INF, INF, INF }, { a:norm(1), a:norm(2), a:norm(INF), a:dot(a) })
          assert.is_true(is_nan(a:var()))
          a[5000] = INF
          local stats = a:stats()
          assert.is_true(is_nan(a:sum()) and is_nan(stats.sum))
          assert.same({ LONG, 2, place, 5000 }, { stats.count, stats.infs, stats.argmin, stats.argmax })
        end
        assert.same({ -INF, 1 }, { filled(dtype, -INF):max(), filled(dtype, INF):argmin() })
      end)

      it("take the sign of a zero extreme of " .. dtype .. " from its first position", function()
        for _, zero in ipairs({ 0.0, -0.0 }) do
          local array <close> = filled(dtype, -zero)
          array[1] = zero
          assert.same({ 1 / zero, 1 / zero, 0 }, { 1 / array:min(), 1 / array:max(), array:count_nonzero() })
        end
      end)

      it("keep subnormals of " .. dtype, function()
        local tiny = 2.0 ^ ({ f16 = -24, bf16 = -133, f32 = -149, f64 = -1074 })[dtype]
        local a <close> = filled(dtype, tiny, 4096)
        assert.same({ 4096 * tiny, tiny, 4096, 0 }, { a:sum(), a:min(), a:count_nonzero(), a:var() })
        assert.same(
          { 4096 * tiny, 64 * tiny, tiny, 4096 * (tiny * tiny) },
          { a:norm(1), a:norm(2), a:norm(INF), a:dot(a) }
        )
      end)

      it("do not overflow in " .. dtype .. " where the answer is finite", function()
        local large = 2.0 ^ ({ f16 = 15, bf16 = 127, f32 = 127, f64 = 1000 })[dtype]
        local a <close> = filled(dtype, large, 4096)
        assert.same({ 4096 * large, large, 4096 * large, 64 * large }, { a:sum(), a:mean(), a:norm(1), a:norm(2) })
        assert.same({ 4096 * large * large, 0, 0 }, { a:dot(a), a:var(), a:stats().infs })
        if dtype ~= "f64" then
          a:slice(1, 2048):fill(-large)
          oracle.check("std", dtype, large, a:std(), nil, "of both signs")
        end
      end)
    end

    it("add f32 without losing the small beside the large", function()
      local array <close> = filled("f32", 1, 8192)
      array[1], array[5000] = 2 ^ 30, -2 ^ 30
      assert.near(8190, array:sum(), 2 ^ -8)
    end)

    it("give the variance of 1e9 + i % 3", function()
      local values = {}
      for i = 1, 30000 do
        values[i] = 1000000000 + i % 3
      end
      for _, dtype in ipairs({ "f64", "i32", "i64" }) do
        local array <close> = assert(m:array(values, dtype))
        assert.near(2 / 3, array:var(), 1e-11)
        assert.near(2 / 3, array:stats().var, 1e-11)
        assert.near(2 / 3, array:reshape({ 15000, 2 }):var({ axis = 1 })[2], 1e-11)
      end
    end)

    it("give a standard deviation whose square is beyond f64, and a mean whose sum is", function()
      for _, size in ipairs({ 1.7e308, 1e200, 1e153, 2 ^ 400, 2 ^ -400, 1e-200, 1e-310 }) do
        local array <close> = filled("f64", size, 8192)
        array:slice(1, 4096):fill(0)
        local stats = array:stats()
        assert.near(size / 2, array:std(), 1e-11 * size)
        assert.near(size / 2, array:reshape({ 4096, 2 }):std({ axis = 1 })[2], 1e-11 * size)
        assert.near(size / 2, stats.mean, 1e-11 * size)
        oracle.check("var", "f64", (size / 2) ^ 2, stats.var, nil, "of " .. size)
        array:slice(1, 4096):fill(-size)
        assert.near(size, array:std(), 1e-11 * size)
        assert.near(size, m:array({ size, -size }):std(), 1e-11 * size)
      end
      assert.near(math.sqrt(3) * 1e300, m:array({ 1e-300, 1, 4e300, 0 }):std(), 1e289)
    end)

    it("give the variance of nanosecond timestamps, whole or merged", function()
      -- In f64 they are multiples of 256.
      for dtype, step in pairs({ i64 = 1, f64 = 256 }) do
        local values = {}
        for i = 0, 9999 do
          values[i + 1] = 1790000000000000000 + step * (i % 1000)
        end
        local array <close> = assert(m:array(values, dtype))
        local parts = { array:slice(1, 333):stats(), array:slice(334, 400):stats() }
        local merged = cudev.merge_stats({ cudev.merge_stats(parts), array:slice(401):stats() })
        local exact = 83333.25 * step ^ 2
        for _, variance in ipairs({ array:var(), array:stats().var, merged.var }) do
          assert.near(exact, variance, 1e-13 * exact)
        end
      end
      assert.equal(2 ^ 63, m:array({ math.mininteger, math.maxinteger }, "i64"):std())
    end)

    it("divide by the length less ddof", function()
      local array <close> = assert(m:array({ { 1, 2, 6 }, { 0, 0, 3 } }))
      assert.near(26 / 5, array:var({ ddof = 1 }), 1e-14)
      assert.near(math.sqrt(7), array:std({ ddof = 1, axis = 2 })[1], 1e-14)
      assert.equal(INF, array:var({ ddof = 7 }))
    end)

    it("are exact for i64 beyond 2^53, and wrap only the sum", function()
      local a <close> = filled("i64", 1 << 62, 4096)
      a[3000], a[17] = (1 << 62) + 1, (1 << 62) - 1
      assert.same({ (1 << 62) + 1, 3000, (1 << 62) - 1, 17 }, { a:max(), a:argmax(), a:min(), a:argmin() })
      assert.same({ 0, 2 ^ 62 }, { a:sum(), a:mean() })
      a[9], a[10] = math.mininteger, math.maxinteger
      assert.same({ math.mininteger, math.maxinteger, 2 ^ 63 }, { a:min(), a:max(), a:norm(INF) })
    end)

    it("give each result along an axis its type", function()
      local function types(dtype)
        local matrix, names = assert(m:zeros({ 2, 3 }, dtype)), {}
        for i, name in ipairs({ "sum", "mean", "max", "argmin", "std", "norm", "count_nonzero" }) do
          names[i] = oracle.CALLS[name](matrix, { axis = 1 }).dtype
        end
        return table.concat(names, " ")
      end
      assert.equal("f64 f64 f16 i64 f64 f64 i64", types("f16"))
      assert.equal("i64 f64 u8 i64 f64 f64 i64", types("u8"))
    end)

    it("refuse bad arguments by name", function()
      local a = assert(m:zeros(6))
      raises("6 and 5", a.dot, a, m:zeros(5))
      raises("f64 and f32", a.dot, a, m:zeros(6, "f32"))
      raises("2 dimensions", a.sum, a, { axis = 1 })
      raises("dot takes no axis", a.dot, a, a, { axis = 1 })
      raises("axis must be 1 or 2", a.sum, a:reshape({ 2, 3 }), { axis = 0 })
      raises('did you mean "axis"', a.sum, a, { axes = 1 })
      raises('unknown option "ddof"', a.mean, a, { ddof = 1 })
      raises("ddof", a.var, a, { ddof = -1 })
      raises("1, 2 or math.huge", a.norm, a, 3)
    end)

    it("merge the stats of parts into those of the whole", function()
      for _, dtype in ipairs({ "f64", "i64" }) do
        local array <close> = assert(m:array(oracle.draw(helper.random(5), dtype, 1000), dtype))
        if dtype == "f64" then
          array:slice(1, 10):fill(NAN)
          array[300], array[600], array[900] = NAN, 7, 7
        end
        local parts = {}
        for i, range in ipairs({ { 1, 10 }, { 11, 11 }, { 12, 11 }, { 12, 700 }, { 701, 1000 } }) do
          parts[i] = array:slice(table.unpack(range)):stats()
        end
        local merged = cudev.merge_stats(parts)
        for name, expected in pairs(array:stats()) do
          oracle.check(name, dtype, expected, merged[name], ({ sum = 1000 })[name], "merged")
        end
      end
    end)
  end)
end

-- These sizes are too large for the Lua oracle, so the replay backend, which it has checked, stands in for it.
describe("reductions that fill a GPU", function()
  local it = helper.needing("gpu", helper.has_gpu)
  teardown(compute.finish)

  -- One operation for each of the kernels' reducers.
  local NAMES = { "sum", "argmax", "var", "norm", "count_nonzero" }

  -- As { type, rows, columns, axis }. Together they reach every branch of plan_rows and plan_columns.
  local function list_cases(blocks)
    local cases = {}
    for _, dtype in ipairs(TYPES) do
      local run, tall = row_run(dtype), column_run(dtype)
      local function add(rows, cols, axis) cases[#cases + 1] = { dtype, rows, cols, axis } end
      add(1, (blocks + 1) * THREADS * run + 37)
      add(blocks, 19, 2)
      add(blocks + 1, 67, 2)
      add(4 * blocks, 5, 2)
      add(4 * blocks + 1, run - 1, 2)
      add(4 * blocks + 1, 2 * run + 17, 2)
      add(40 * tall + 3, 70, 1)
      if dtype == "f32" or dtype == "i64" then
        for _, team in ipairs({ 4, 8, 16, 33 }) do
          add(4 * blocks + 3, team * run + 3, 2)
        end
        add(blocks // 2, 2 * THREADS * run + 3, 2)
        add(8 * tall + 1, WARP * blocks + 5, 1)
        add(24 * tall + 1, WARP * (blocks // 2), 1)
        add(blocks * (THREADS // 4) * tall + 9, 3, 1)
      end
    end
    return cases
  end

  local function answers_of(m, dtype, rows, cols, axis)
    local base <close> = assert(m:random(rows * cols + 1, dtype, 7))
    local array, answers = base:slice(2):reshape({ rows, cols }), {}
    for _, name in ipairs(NAMES) do
      local answer = oracle.CALLS[name](array, { axis = axis })
      if axis then
        answers[name] = answer:table()
      else
        answers[name] = { answer }
      end
    end
    if axis then
      return answers
    end
    answers.dot = { array:dot(base:slice(1, rows * cols)) }
    return answers, cudev.backend() == "cuda" and array:stats()
  end

  it("agree with the replay backend on the same random values", function()
    helper.use(nil)
    local cases, expected = list_cases(resident_blocks(cudev.max_multiprocessor_device())), {}
    local m = helper.backends.replay.open()
    for i, case in ipairs(cases) do
      expected[i] = answers_of(m, table.unpack(case))
    end
    m = helper.backends.cuda.open()
    for i, case in ipairs(cases) do
      local answers, stats = answers_of(m, table.unpack(case))
      local where = table.concat(case, " ")
      for name, list in pairs(expected[i]) do
        assert.equal(#list, #answers[name])
        for line, value in ipairs(list) do
          oracle.check(name, case[1], value, answers[name][line], nil, where)
        end
        if stats and stats[name] then
          oracle.check(name, case[1], list[1], stats[name], nil, "in stats, " .. where)
        end
      end
    end
  end)
end)
