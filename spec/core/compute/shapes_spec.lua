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

---Checks every result of every reduction, for a matrix whose lines repeat these.
local function check(matrix, axis, lines)
  local where, expected, scales = table.concat(matrix.shape, "x"), {}, {}
  for i, line in ipairs(lines) do
    expected[i], scales[i] = oracle.reduce(line)
  end
  for name, call in pairs(oracle.CALLS) do
    local result <close> = call(matrix, { axis = axis })
    assert.equal(matrix.shape[3 - axis], #result)
    for at, value in ipairs(result:table()) do
      local i = (at - 1) % #lines + 1
      oracle.check(name, matrix.dtype, expected[i][name], value, scales[i][name], where)
    end
  end
end

for _, backend in ipairs(helper.backends) do
  describe("reductions along an axis on the " .. backend.name .. " backend", function()
    local it = helper.needing("gpu", backend.available)
    local m, blocks, many
    setup(function()
      -- Replay has no grid, so there the smallest one will do.
      m, blocks = backend.available and backend.open(), grid.RESIDENT_BLOCKS
      if m and backend.name == "cuda" then
        blocks = blocks * m.device:attr("multiprocessor_count")
      end
      many = blocks * grid.BLOCK_THREADS // WARP // 2 + 3
    end)
    teardown(compute.finish)

    ---A view that starts `skip` elements into its array, and whose rows repeat those of `values`.
    local function matrix_of(values, dtype, rows, cols, skip)
      local period <close> = assert(m:array(values, dtype))
      local size, count = compute.SIZE[dtype], rows * cols
      local bytes = period:bytes():rep(count // #values + 1):sub(1, count * size)
      return assert(m:zeros(count + skip, dtype)):slice(skip + 1):copy(bytes):reshape({ rows, cols })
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
          local is_short = grid.plan(blocks, "SUM", dtype, many, cols, 2).block_rows ~= nil
          assert.equal(cols < grid.runs_of_long_row(dtype) * run, is_short)
          check_rows(dtype, many, cols, i % 3)
        end
      end)

      it("agree with the oracle where the last block has one short row of " .. dtype .. ", at any alignment", function()
        local rows = grid.plan(blocks, "SUM", dtype, many, pack, 2).block_rows
        for _, skip in ipairs({ 0, 1, pack - 1 }) do
          check_rows(dtype, (many // rows + 1) * rows + 1, pack, skip)
        end
      end)

      it("agree with the oracle on long rows of " .. dtype .. " that end in packs and single elements", function()
        local cols = (grid.runs_of_long_row(dtype) + WARP - 1) * run + pack + 1
        assert.is_nil(grid.plan(blocks, "SUM", dtype, many, cols, 2).block_rows)
        check_rows(dtype, many, cols, 1)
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
          local matrix = assert(m:random({ many, cols }, dtype, 1))
          local row, column = assert(m:random(cols + 1, dtype, 2)):slice(2), assert(m:random({ many, 1 }, dtype, 3))
          local expression = matrix * row - column
          local made = assert(m:array(expression))
          assert.is_true(made:sum({ axis = 1 }):bytes() == expression:sum({ axis = 1 }):bytes())
          assert.is_true(made:max({ axis = 2 }):bytes() == expression:max({ axis = 2 }):bytes())
        end
      end)
    end

    it("take short rows from operands that are not aligned alike", function()
      local x = assert(m:random(5 * many + 1, "f32", 1))
      local expression = x:slice(2):reshape({ many, 5 }) - x:slice(1, 5 * many):reshape({ many, 5 })
      assert.same(assert(m:array(expression)):sum({ axis = 2 }):table(), expression:sum({ axis = 2 }):table())
    end)

    for _, dtype in ipairs(compute.REALS) do
      it("find the first NaN or extreme in short rows of " .. dtype, function()
        for _, cols in ipairs({ 5, 201 }) do
          local values = repeated({ 1 }, 4 * cols)
          values[3], values[cols] = NAN, NAN
          values[cols + 1], values[cols + 2] = NAN, 2
          values[2 * cols + 2], values[2 * cols + 4] = math.huge, math.huge
          local matrix = matrix_of(values, dtype, many, cols, 0)
          assert.same(repeated({ 3, 1, 2, 1 }, many), matrix:argmax({ axis = 2 }):table())
          assert.same(repeated({ 3, 1, 1, 1 }, many), matrix:argmin({ axis = 2 }):table())
          local sums = matrix:sum({ axis = 2 }):table()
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
