local compute = require("spec.support.compute")
local grid = require("support.native_grid")
local helper = require("spec.support.helper")

local WARP, THREADS = 32, grid.BLOCK_THREADS
local H100 = 132 * grid.RESIDENT_BLOCKS

describe("the grid of a reduction", function()
  it("has a block for each chunk of a whole array, up to one wave", function()
    for _, dtype in ipairs(compute.TYPES) do
      local chunk = THREADS * grid.row_run(dtype)
      for length, splits in pairs({ [0] = 1, [chunk] = 1, [chunk + 1] = 2, [H100 * chunk + 1] = H100 }) do
        assert.same({ groups = 1, splits = splits, team = THREADS }, grid.plan(H100, "SUM", dtype, 1, length))
      end
    end
  end)

  it("has another wave for each RUNS_PER_WAVE runs a thread, where a merge is cheap", function()
    local wave = H100 * THREADS * grid.row_run("f32") * grid.RUNS_PER_WAVE
    local function waves(op, length) return grid.plan(H100, op, "f32", 1, length).splits / H100 end
    assert.same({ 1, 2, 3 }, { waves("SUM", 3 * wave // 2), waves("SUM", 2 * wave), waves("ARGMAX", 3 * wave) })
    assert.equal(grid.MOST_WAVES, waves("MEAN", 10 * grid.MOST_WAVES * wave))
    assert.same({ 1, 1, 1 }, { waves("STATS", 3 * wave), waves("VAR", 3 * wave), waves("DOT", 3 * wave) })
  end)

  it("gives a few rows blocks, and many rows a warp or less", function()
    local run, most = grid.row_run("f32"), H100 * THREADS // WARP // 2
    local function plan(rows, cols) return grid.plan(H100, "SUM", "f32", rows, cols, 2) end
    assert.same({ groups = 4, splits = H100 // 4, team = THREADS }, plan(4, H100 * THREADS * run))
    assert.same({ groups = most, splits = 1, team = THREADS }, plan(most, 1000 * run))
    assert.same(
      { WARP, 4, 1 },
      { plan(most + 1, 1000 * run).team, plan(most + 1, 5 * grid.SHORT_ROW_RUNS * run).team, plan(most + 1, 1).team }
    )
  end)

  it("gives a block as many short rows as fill whole warps and fit a run for each thread", function()
    for _, dtype in ipairs(compute.TYPES) do
      local run = grid.row_run(dtype)
      local function plan(cols) return grid.plan(H100, "SUM", dtype, 1 << 20, cols, 2) end
      for cols = 1, grid.runs_of_long_row(dtype) * run - 1, 2 do
        local rows, team = plan(cols).block_rows, plan(cols).team
        assert.is_true(team <= math.min(cols, WARP) and rows > 0 and rows * team % WARP == 0)
        assert.is_true(rows * cols <= THREADS * run and (rows + WARP // team) * cols > THREADS * run)
      end
      assert.is_nil(plan(0).block_rows)
      assert.is_nil(plan(grid.runs_of_long_row(dtype) * run + 1).block_rows)
    end
  end)

  it("gives columns tiles as narrow as the matrix, or as NARROWEST_TILE", function()
    local tall = THREADS * grid.column_run("f32")
    local function plan(rows, cols) return grid.plan(H100, "SUM", "f32", rows, cols, 1) end
    assert.same({ groups = 2, splits = 1, team = THREADS }, plan(1, THREADS + 1))
    assert.same({ groups = 1, splits = 4, team = 4 }, plan(tall, 3))
    assert.same(
      { groups = 2, splits = H100 // 2, team = grid.NARROWEST_TILE },
      plan(H100 * tall, 2 * grid.NARROWEST_TILE)
    )
  end)

  it("covers every row or column, within CUDA's limits and the workspace, for any shape and GPU", function()
    local random, with_tickets = helper.random(1), 0
    local function check(blocks, op, dtype, rows, cols, axis)
      local plan, where = grid.plan(blocks, op, dtype, rows, cols, axis), ("%s %dx%d"):format(op, rows, cols)
      local lines, each, partials = rows, plan.block_rows or THREADS // plan.team, 1
      if axis == 1 then
        lines, each, partials = cols, plan.team, plan.team
      end
      assert((plan.groups - 1) * each < lines and lines <= plan.groups * each, where)
      assert(plan.groups < 1 << 31 and plan.splits >= 1 and plan.splits < 1 << 16, where)
      if plan.splits > 1 then
        local bytes, tickets = grid.room(blocks)
        local state = grid.PARTIAL_BYTES
        if axis then
          state = grid.AXIS_PARTIAL_BYTES
        end
        assert(plan.groups * plan.splits * partials * 2 * state <= bytes and plan.groups <= tickets, where)
        assert(axis == 1 or plan.team == THREADS, where)
        with_tickets = with_tickets + math.min(plan.groups - 1, 1)
      end
    end
    for _ = 1, 2000 do
      local blocks, dtype = random(300) * grid.RESIDENT_BLOCKS, compute.TYPES[random(#compute.TYPES)]
      local power = random(0, 36)
      local rows, cols = random(1 << power), random(1 << random(0, 36 - power))
      for op, described in pairs(grid.OPS) do
        check(blocks, op, dtype, 1, rows * cols)
        if described.takes_axis then
          check(blocks, op, dtype, rows, cols, 1)
          check(blocks, op, dtype, rows, cols, 2)
        end
      end
    end
    assert.is_true(with_tickets > 1000)
  end)
end)
