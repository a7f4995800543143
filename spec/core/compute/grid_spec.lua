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
    assert.same({ WARP, 4, 1 }, { plan(most + 1, 99 * run).team, plan(most + 1, 5 * run).team, plan(most + 1, 1).team })
  end)

  it("gives a block as many short rows as fill whole warps and fit a run for each thread", function()
    for _, dtype in ipairs(compute.TYPES) do
      local run = grid.row_run(dtype)
      local function plan(cols) return grid.plan(H100, "SUM", dtype, 1 << 24, cols, 2) end
      for cols = 1, grid.runs_of_long_row(dtype) * run - 1 do
        local rows, team = plan(cols).short_rows, plan(cols).team
        if rows or cols < run or (cols % 2 == 1 and compute.SIZE[dtype] >= 4) then
          assert.is_true(team <= math.min(cols, WARP) and rows > 0 and rows * team % WARP == 0)
          assert.is_true(rows * cols <= THREADS * run and (rows + WARP // team) * cols > THREADS * run)
        end
      end
      assert.is_nil(plan(0).short_rows)
      assert.is_nil(plan(grid.runs_of_long_row(dtype) * run + 1).short_rows)
    end
  end)

  it("reads rows as short or ragged only in a large matrix", function()
    local large = H100 * THREADS * grid.row_run("f32") * grid.RUNS_FOR_SPECIAL_ROWS
    for way, cols in pairs({ short_rows = 3, ragged_rows = 1500 }) do
      assert.is_not_nil(grid.plan(H100, "SUM", "f32", large // cols + 1, cols, 2)[way])
      assert.is_nil(grid.plan(H100, "SUM", "f32", large // cols - 1, cols, 2)[way])
    end
  end)

  it("gives each of many long rows one block, if the reducer waits for memory", function()
    local long = grid.RUNS_FOR_BLOCK * THREADS * grid.row_run("f32")
    local function team(op, dtype, cols) return grid.plan(H100, op, dtype, 9000, cols, 2).team end
    assert.same({ groups = 9000, splits = 1, team = THREADS }, grid.plan(H100, "MAX", "f32", 9000, 1000 * long, 2))
    assert.same({ THREADS, WARP }, { team("SUM", "f32", long), team("SUM", "f32", long - 1) })
    assert.same({ WARP, WARP }, { team("VAR", "f32", long), team("SUM", "u8", 4 * long) })
  end)

  it("gives columns tiles as narrow as the matrix, or as NARROWEST_TILE", function()
    local tall = THREADS * grid.column_run("f32")
    local function plan(rows, cols) return grid.plan(H100, "SUM", "f32", rows, cols, 1) end
    assert.same({ groups = 2, splits = 1, team = THREADS }, plan(1, THREADS + 1))
    assert.same({ groups = 1, splits = 4, team = 4 }, plan(tall, 3))
    assert.same(
      { groups = 2, splits = H100 // 2, team = grid.NARROWEST_TILE },
      plan(99 * tall, 2 * grid.NARROWEST_TILE)
    )
  end)

  it("gives a large matrix wide tiles that fill one wave, or else several", function()
    local large = H100 * THREADS * grid.ELEMENTS_FOR_WIDE_TILES
    local function tiles(op, rows, cols)
      local plan = grid.plan(H100, op, "f32", rows, cols, 1)
      return { plan.width, plan.height, plan.splits }
    end
    assert.same({ 100, 2, H100 }, tiles("SUM", large // 100 + 1, 100))
    assert.same({ nil, nil, H100 // 4 }, tiles("SUM", large // 100 - 1, 100))
    assert.same({ nil, nil, H100 // 4 }, tiles("VAR", large, 100))
    assert.same({ 250, 1, H100 // 4 }, tiles("SUM", large, 1000))
    assert.same({ 150, 1, 132 * 6 // 2 }, tiles("SUM", large, 300))
    assert.same({ 160, 1, 132 * 6 // 2 }, tiles("SUM", large, 288))
    assert.same({ THREADS, 1, grid.WIDE_TILE_WAVES - 1 }, tiles("SUM", 1000, H100 * THREADS + 255))
    assert.same({ 2 * WARP, 4, 1 }, tiles("SUM", 1000, H100 * THREADS + 256))
  end)

  it("covers every row or column, within CUDA's limits and the workspace, for any shape and GPU", function()
    local random, with_tickets = helper.random(1), 0
    local function check(blocks, op, dtype, rows, cols, axis)
      local plan, where = grid.plan(blocks, op, dtype, rows, cols, axis), ("%s %dx%d"):format(op, rows, cols)
      local lines, each = cols, plan.width or plan.team
      if axis ~= 1 then
        lines, each = rows, plan.short_rows or THREADS // plan.team
      end
      assert(not plan.width or plan.width * plan.height <= THREADS, where)
      assert((plan.groups - 1) * each < lines and lines <= plan.groups * each, where)
      if plan.fold_groups then
        assert(plan.fold_groups * plan.fold_width >= cols and plan.fold_width * plan.fold_height <= THREADS, where)
      end
      assert(plan.groups < 1 << 31 and plan.splits >= 1 and plan.splits < 1 << 16, where)
      if plan.splits > 1 then
        local bytes, tickets = grid.room(blocks)
        local states = rows * (axis and grid.AXIS_PARTIAL_BYTES or grid.PARTIAL_BYTES)
        if plan.width then
          states = cols * grid.CHEAP_PARTIAL_BYTES
        elseif axis == 1 then
          states = plan.groups * each * grid.AXIS_PARTIAL_BYTES
        end
        assert(states * plan.splits * 2 <= bytes and (plan.width or plan.groups <= tickets), where)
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
