-- Reductions along an axis, of matrices whose shapes take the kernels' special paths on a GPU.

local compute = require("spec.support.compute")
local grid = require("support.native_grid")
local helper = require("spec.support.helper")
local oracle = require("spec.support.oracle")

local WARP, NAN = 32, 0 / 0

-- A matrix repeats this many rows, so the oracle has few to reduce. It divides no team, warp or block.
local PERIOD = 7

---A list that repeats `period` until it has `count` values.
local function repeated(period, count)
  local values = {}
  for i = 1, count do
    values[i] = period[(i - 1) % #period + 1]
  end
  return values
end

local function part(list, first, count, step)
  local values = {}
  for i = 1, count do
    values[i] = list[first + (i - 1) * step]
  end
  return values
end

---The answers for a line that is so many copies of this one, and their scales.
local function reduce_copies(line, copies)
  local answers, scales = oracle.reduce(line)
  for _, name in ipairs({ "sum", "norm1", "count_nonzero" }) do
    answers[name] = answers[name] * copies
  end
  answers.norm, scales.sum = answers.norm * math.sqrt(copies), scales.sum * copies
  return answers, scales
end

---Checks every result of every reduction, for a matrix whose lines repeat these, or whole copies of these.
local function check(matrix, axis, lines)
  local where, expected, scales = table.concat(matrix.shape, "x"), {}, {}
  for i, line in ipairs(lines) do
    expected[i], scales[i] = reduce_copies(line, matrix.shape[axis] // #line)
  end
  for name, call in pairs(oracle.CALLS) do
    local result <close> = call(matrix, { axis = axis })
    assert.equal(matrix.shape[3 - axis], #result)
    -- Lines that repeat are aligned alike after so many, and mostly give the same bits.
    local count = math.min(16 * #lines, #result)
    local bytes, period = result:bytes(), result:slice(1, count):bytes()
    if bytes:sub(#period + 1) ~= bytes:sub(1, -#period - 1) then
      count = #result
    end
    for at, value in ipairs(result:slice(1, count):table()) do
      local i = (at - 1) % #lines + 1
      oracle.check(name, matrix.dtype, expected[i][name], value, scales[i][name], where)
    end
  end
end

for _, backend in ipairs(helper.backends) do
  describe("reductions along an axis on the " .. backend.name .. " backend", function()
    local it = helper.needing("gpu", backend.available)
    local m, blocks
    setup(function()
      -- Replay has no grid, so there the smallest one will do.
      m, blocks = backend.available and backend.open(), grid.RESIDENT_BLOCKS
      if m and backend.name == "cuda" then
        blocks = blocks * m.device:attr("multiprocessor_count")
      end
    end)
    teardown(compute.finish)

    ---A view that starts `skip` elements into its array, and whose rows repeat those of `values`.
    local function matrix_of(values, dtype, rows, cols, skip)
      local period <close> = assert(m:array(values, dtype))
      local flat, filled = assert(m:zeros(rows * cols + skip, dtype)):slice(skip + 1), #values
      flat:slice(1, filled):copy(period)
      while filled < #flat do
        local more = math.min(filled, #flat - filled)
        flat:slice(filled + 1, filled + more):copy(flat:slice(1, more))
        filled = filled + more
      end
      return flat:reshape({ rows, cols })
    end

    ---Enough rows for them to be read as short or ragged, if they are.
    local function many(dtype, cols)
      local threads = blocks * grid.BLOCK_THREADS
      return math.max(threads // WARP // 2, threads * grid.row_run(dtype) * grid.RUNS_FOR_SPECIAL_ROWS // cols) + 3
    end

    local function check_rows(dtype, rows, cols, skip)
      local values, lines = oracle.draw(helper.random(cols), dtype, PERIOD * cols), {}
      for i = 1, PERIOD do
        lines[i] = part(values, (i - 1) * cols + 1, cols, 1)
      end
      check(matrix_of(values, dtype, rows, cols, skip), 2, lines)
    end

    for _, dtype in ipairs(compute.TYPES) do
      local pack, run = 16 // compute.SIZE[dtype], grid.row_run(dtype)

      it("agree with the oracle on many short rows of " .. dtype .. ", for each size of team", function()
        for i, cols in ipairs({
          1,
          2,
          3,
          pack,
          run - 1,
          3 * run,
          4 * run + 1,
          9 * run + pack,
          17 * run + 3,
          40 * run + 1,
        }) do
          local rows = many(dtype, cols)
          local is_short = grid.plan(blocks, "SUM", dtype, rows, cols, 2).short_rows ~= nil
          assert.equal(cols < grid.runs_of_long_row(dtype) * run, is_short)
          check_rows(dtype, rows, cols, i % 3)
        end
      end)

      it("agree with the oracle where the last block has one short row of " .. dtype .. ", at any alignment", function()
        local rows = grid.plan(blocks, "SUM", dtype, many(dtype, pack), pack, 2).short_rows
        for _, skip in ipairs({ 0, 1, pack - 1 }) do
          check_rows(dtype, (many(dtype, pack) // rows + 1) * rows + 1, pack, skip)
        end
      end)

      it("agree with the oracle on long rows of " .. dtype .. " that end in packs and single elements", function()
        local cols = (3 * WARP - 1) * run + pack + 1
        assert.is_not_nil(grid.plan(blocks, "SUM", dtype, many(dtype, cols), cols, 2).ragged_rows)
        check_rows(dtype, many(dtype, cols), cols, 1)
      end)

      it(
        "agree with the oracle on columns of " .. dtype .. " with any number of elements after the last run",
        function()
          local cols, tall = 37, grid.column_run(dtype)
          for _, rows in ipairs({ 1, 2, 3, 4, 5, tall - 1, 3 * tall + 1, 16 * tall - 1 }) do
            local values, lines = oracle.draw(helper.random(rows), dtype, rows * cols), {}
            for i = 1, cols do
              lines[i] = part(values, i, rows, cols)
            end
            check(matrix_of(values, dtype, rows, cols, 1), 1, lines)
          end
        end
      )

      it("give a stretched row and column of " .. dtype .. " the bits of the array made from them", function()
        for _, cols in ipairs({ 3, 5 * run + pack }) do
          local rows = many(dtype, cols)
          local matrix = assert(m:random({ rows, cols }, dtype, 1))
          local row, column = assert(m:random(cols + 1, dtype, 2)):slice(2), assert(m:random({ rows, 1 }, dtype, 3))
          local expression = matrix * row - column
          local made = assert(m:array(expression))
          assert.is_true(made:sum({ axis = 1 }):bytes() == expression:sum({ axis = 1 }):bytes())
          assert.is_true(made:max({ axis = 2 }):bytes() == expression:max({ axis = 2 }):bytes())
        end
      end)
    end

    for _, dtype in ipairs({ "f32", "f64", "i32", "i64" }) do
      it("agree with the oracle on a large matrix of " .. dtype .. " in wide tiles", function()
        local threads = blocks * grid.BLOCK_THREADS
        for _, cols in ipairs({ 3, 129, 301, threads // 2 + 1, threads + WARP }) do
          local rows = (threads * grid.ELEMENTS_FOR_WIDE_TILES // cols // PERIOD + 1) * PERIOD + PERIOD
          local drawn, values, lines = oracle.draw(helper.random(cols), dtype, PERIOD * 11), {}, {}
          for i = 1, 11 do
            lines[i] = part(drawn, i, PERIOD, 11)
          end
          for row = 0, PERIOD - 1 do
            table.move(repeated(part(drawn, row * 11 + 1, 11, 1), cols), 1, cols, row * cols + 1, values)
          end
          assert.is_not_nil(grid.plan(blocks, "SUM", dtype, rows, cols, 1).width)
          check(matrix_of(values, dtype, rows, cols, 1), 1, lines)
        end
      end)

      it("agree with the oracle on many rows of " .. dtype .. " that get a block each", function()
        local cols = grid.RUNS_FOR_BLOCK * grid.BLOCK_THREADS * grid.row_run(dtype) + 77
        assert.equal(grid.BLOCK_THREADS, grid.plan(blocks, "SUM", dtype, many(dtype, cols), cols, 2).team)
        check_rows(dtype, many(dtype, cols), cols, 1)
      end)
    end

    it("find an extreme in any row of wide tiles, and in a formula", function()
      local cols = 101
      local rows = blocks * grid.BLOCK_THREADS * grid.ELEMENTS_FOR_WIDE_TILES // cols + 9
      local flat, row = assert(m:random(rows * cols, "f32", 1)), assert(m:random(cols, "f32", 2))
      local places, matrix = {}, flat:reshape({ rows, cols })
      for col = 1, cols do
        places[col] = 1 + (rows - 1) * (col - 1) // (cols - 1)
        local at = (places[col] - 1) * cols + col
        flat:slice(at, at):fill(2)
      end
      assert.same(places, matrix:argmax({ axis = 1 }):table())
      assert.same(repeated({ 2 }, cols), matrix:max({ axis = 1 }):table())
      local made = assert(m:array(matrix * row))
      assert.is_true(made:sum({ axis = 1 }):bytes() == (matrix * row):sum({ axis = 1 }):bytes())
    end)

    it("take short rows from operands that are not aligned alike", function()
      local rows = many("f32", 5)
      local x = assert(m:random(5 * rows + 1, "f32", 1))
      local expression = x:slice(2):reshape({ rows, 5 }) - x:slice(1, 5 * rows):reshape({ rows, 5 })
      assert.is_true(assert(m:array(expression)):sum({ axis = 2 }):bytes() == expression:sum({ axis = 2 }):bytes())
    end)

    for _, dtype in ipairs(compute.REALS) do
      it("find the first NaN or extreme in short rows of " .. dtype, function()
        for _, cols in ipairs({ 5, 201 }) do
          local values = repeated({ 1 }, 4 * cols)
          values[3], values[cols] = NAN, NAN
          values[cols + 1], values[cols + 2] = NAN, 2
          values[2 * cols + 2], values[2 * cols + 4] = math.huge, math.huge
          local periods = many(dtype, cols) // 4 + 1
          local matrix = matrix_of(values, dtype, 4 * periods, cols, 0)
          assert.is_true(("i8"):rep(4):pack(3, 1, 2, 1):rep(periods) == matrix:argmax({ axis = 2 }):bytes())
          assert.is_true(("i8"):rep(4):pack(3, 1, 1, 1):rep(periods) == matrix:argmin({ axis = 2 }):bytes())
          local sums = matrix:sum({ axis = 2 }):slice(1, 4):table()
          assert.same({ false, false, math.huge, cols }, { sums[1] == sums[1], sums[2] == sums[2], sums[3], sums[4] })
        end
      end)
    end

    it("count every element of many long columns", function()
      local rows = 2 * grid.RUNS_PER_WAVE * grid.column_run("u8") * grid.BLOCK_THREADS // grid.NARROWEST_TILE + 77
      local cols = (blocks // 2 + 1) * grid.NARROWEST_TILE + 1
      local matrix = assert(m:scratch(rows * cols, "u8")):fill(1):reshape({ rows, cols })
      matrix:reshape({ rows * cols }):slice(4200 * cols + 1, 4201 * cols):fill(3)
      assert.same(repeated({ rows + 2 }, cols), matrix:sum({ axis = 1 }):table())
      assert.same(repeated({ 4201 }, cols), matrix:argmax({ axis = 1 }):table())
    end)
  end)
end
