local compute = require("spec.support.compute")
local grid = require("support.native_grid")
local hard_sums = require("spec.support.hard_sums")
local helper = require("spec.support.helper")
local kernels = require("support.native_rounding")
local rational = require("spec.support.rational")

local ASYNC, INF, NAN, LARGEST = { async = true }, math.huge, 0 / 0, 0x1.fffffffffffffp1023
local SEEDS = tonumber(os.getenv("ROUNDING_SEEDS") or 64)

---Compares bits, so the sign of a zero counts; and there is only one NaN.
local function check(expected, actual, where)
  local bits = expected == expected and string.pack("d", expected) or string.pack("i8", 0x7ff8 << 48)
  if bits ~= string.pack("d", actual) then
    error(("%s: expected %a, got %a"):format(where, expected, actual), 2)
  end
end

---Calls `visit` with hard inputs, what each method should give for them, and their name.
local function each_case(dtype, seeds, longest, visit)
  for seed = 1, seeds do
    for _, is_dot in ipairs({ false, true }) do
      local x, y, kind = hard_sums.draw(seed, dtype, is_dot, longest)
      local sum, mean = rational.sum(x, y)
      for method, expected in pairs(y and { dot = sum } or { sum = sum, mean = mean }) do
        visit(method, x, y, expected, ("%s of %s, seed %d (%s)"):format(method, dtype, seed, kind))
      end
    end
  end
end

-- Worked out by hand, as { x, y, answer }.
local KNOWN = {
  { {}, nil, 0.0 },
  { { -0.0, -0.0 }, nil, 0.0 },
  { { 0.1, 0.2, -0.3 }, nil, 0x1p-55 },
  { { 1e308, 1.0, -1e308 }, nil, 1.0 },
  { { 1.0, 0x1p-53 }, nil, 1.0 },
  { { 1.0, 0x1p-53, 0x1p-1074 }, nil, 1 + 0x1p-52 },
  { { -1 - 0x1p-52, -0x1p-53 }, nil, -1 - 0x1p-51 },
  { { LARGEST, LARGEST, -LARGEST }, nil, LARGEST },
  { { LARGEST, 0x1p970 }, nil, INF },
  { { LARGEST, 0x1p970, -0x1p-1074 }, nil, LARGEST },
  { { LARGEST, LARGEST, -INF }, nil, -INF },
  { { INF, 1.0, -INF }, nil, NAN },
  { { 1 + 0x1p-52, -1.0 }, { 1 - 0x1p-52, 1.0 }, -0x1p-104 },
  { { 1e300, 3.0, 1e300 }, { 1e300, 2.0, -1e300 }, 6.0 },
  { { 0x1p-1074 }, { -0.5 }, -0.0 },
  { { 0x1p-1074, 0x1p-1074 }, { 0.5, 0x1p-1074 }, 0x1p-1074 },
  { { INF }, { 0.0 }, NAN },
}

describe("the rational oracle", function()
  it("gives the answers that were worked out by hand", function()
    for i, case in ipairs(KNOWN) do
      assert.equal(("%q"):format(case[3]), ("%q"):format((rational.sum(case[1], case[2]))), i)
    end
  end)
end)

describe("the kernels' arithmetic, on the CPU,", function()
  for _, dtype in ipairs(compute.REALS) do
    it("rounds " .. dtype .. " correctly in the second pass, and in the first wherever that settles it", function()
      local settled, open = 0, 0
      each_case(dtype, 5 * SEEDS, 300, function(method, x, y, expected, where)
        for _, threads in ipairs({ 1, 3, 64 }) do
          local first, second = kernels.passes(method, dtype, threads, x, y)
          check(expected, second, "the second pass for the " .. where)
          if first then
            check(expected, first, "the first pass for the " .. where)
            settled = settled + 1
          else
            open = open + 1
          end
        end
      end)
      -- 106 bits hold nearly any sum of products of f16.
      assert.is_true(settled > open / 4 and (open > 0 or dtype == "f16"))
    end)
  end

  it("needs no second pass for uniform or normal data, a plain tie, or zeros", function()
    local random = helper.random(1)
    local function normal() return math.sqrt(-2 * math.log(1 - random())) * math.cos(2 * math.pi * random()) end
    for _, draw in ipairs({ random, normal, function() return 0 end }) do
      for dtype, format in pairs({ f32 = "f", f64 = "d" }) do
        local x, y = {}, {}
        for i = 1, 50000 do
          x[i], y[i] = string.unpack(format .. format, string.pack(format .. format, draw(), draw()))
        end
        for _, method in ipairs({ "sum", "dot" }) do
          local first, second = kernels.passes(method, dtype, 256, x, y)
          assert.equal(second, first)
        end
      end
    end
    assert.equal(1.0, (kernels.passes("sum", "f64", 1, { 1.0, 0x1p-53 })))
  end)
end)

for _, backend in ipairs(helper.backends) do
  describe("correct rounding on the " .. backend.name .. " backend", function()
    local it = helper.needing("gpu", backend.available)
    local m
    setup(function() m = backend.available and backend.open() end)
    teardown(compute.finish)

    ---The values, at that offset in their memory.
    local function placed(values, dtype, offset)
      return values and assert(m:zeros(offset + #values, dtype)):slice(offset + 1):copy(values)
    end

    local function call(method, x, y, options)
      if y then
        return x[method](x, y, options)
      end
      return x[method](x, options)
    end

    ---Calls a method on the values, which follow `padding` and its negative.
    local function after_cancelling(padding, method, x, y, options)
      local n, dtype = #padding, padding.dtype
      local left <close>, right = assert(m:scratch(2 * n + #x, dtype)), y and assert(m:scratch(2 * n + #x, dtype))
      left:slice(1, n):copy(padding)
      left:slice(n + 1, 2 * n):copy(-padding)
      left:slice(2 * n + 1):copy(x)
      if y then
        right:slice(1, n):copy(padding)
        right:slice(n + 1, 2 * n):copy(padding)
        right:slice(2 * n + 1):copy(y)
      end
      local answer = call(method, left, right, options)
      left:fill(1) -- too late to count
      return answer
    end

    ---Of every size that the type has.
    local function wide(count, dtype)
      local span = ({ f16 = 20, bf16 = 170, f32 = 170, f64 = 1400 })[dtype]
      local uniform <close> = assert(m:random(count, dtype == "f64" and "f64" or "f32", 1))
      return assert(m:array(((uniform - 0.5) * span):exp(), dtype))
    end

    it("gives the answers that were worked out by hand", function()
      for i, case in ipairs(KNOWN) do
        check(case[3], call(case[2] and "dot" or "sum", placed(case[1], "f64", 0), placed(case[2], "f64", 0)), i)
      end
    end)

    it("gives a finite mean where the sum is beyond f64", function()
      for _, count in ipairs({ 2, 3, 4097, grid.LONGEST_FOR_ONE_LAUNCH + 1 }) do
        local array <close> = assert(m:scratch(count)):fill(-LARGEST)
        assert.equal(-INF, array:sum())
        assert.near(-LARGEST, array:mean(), 0x1p971)
      end
      check(NAN, m:zeros(0):mean(), "the mean of nothing")
    end)

    it("breaks a tie among f16, which takes many of them", function()
      local array <close> = assert(m:scratch(16385, "f16")):fill(2 ^ 15)
      for small, kept in pairs({ [1] = 0, [2] = 2, [3] = 4 }) do
        array[77] = small * 2 ^ -24
        assert.equal(2 ^ 29 + kept * 2 ^ -24, array:sum())
      end
    end)

    for _, dtype in ipairs(compute.REALS) do
      local block = grid.BLOCK_THREADS * grid.row_run(dtype)

      it("agrees with rational arithmetic on hard " .. dtype .. ", reversed and at any alignment", function()
        local random = helper.random(2)
        each_case(dtype, SEEDS, block // 2, function(method, x, y, expected, where)
          check(expected, call(method, placed(x, dtype, 0), placed(y, dtype, 0)), where)
          for i = 1, #x // 2 do
            for _, list in ipairs({ x, y }) do
              list[i], list[#x + 1 - i] = list[#x + 1 - i], list[i]
            end
          end
          check(expected, call(method, placed(x, dtype, random(7)), placed(y, dtype, random(7))), "reversed " .. where)
        end)
      end)

      it("does so for an Expression that gives " .. dtype, function()
        each_case(dtype, 16, block // 2, function(method, x, y, expected, where)
          local expression = (placed(x, "f64", 0) * 1):astype(dtype)
          check(expected, call(method, expression, placed(y, dtype, 0), ASYNC):wait(), where)
        end)
      end)

      it(
        "finds a few " .. dtype .. " among many that cancel, in one launch or two, before the input changes",
        function()
          local counts = { block + 1, grid.LONGEST_FOR_ONE_LAUNCH // 2 + 1 }
          if backend.name == "cuda" then
            local blocks = grid.RESIDENT_BLOCKS * m.device:attr("multiprocessor_count")
            table.insert(counts, blocks * block * grid.RUNS_PER_WAVE + 5) -- two waves
          end
          for _, count in ipairs(counts) do
            local padding <close>, waiting = wide(count, dtype), {}
            each_case(dtype, 8, 40, function(method, x, y, expected, where)
              if method ~= "mean" then
                table.insert(waiting, { after_cancelling(padding, method, x, y, ASYNC), expected, where })
              end
            end)
            check(3.0, after_cancelling(padding, "sum", { 3.0 }), "with no async")
            for _, case in ipairs(waiting) do
              check(case[2], case[1]:wait(), ("%s after %d"):format(case[3], count))
            end
          end
        end
      )
    end
  end)
end

describe("a GPU and replay", function()
  local it = helper.needing("gpu", helper.has_gpu)
  teardown(compute.finish)

  local function answers_on(backend)
    local m, answers = backend.open(), {}
    for _, dtype in ipairs(compute.REALS) do
      for _, count in ipairs({ 1000, 50001, 1000003 }) do
        local a <close>, b = assert(m:random(count, dtype, 1)), assert(m:random(count + 1, dtype, 2)):slice(2)
        local centred <close> = assert(m:array((a - 0.5) * b * b, dtype))
        local sums = { a:sum(), a:mean(), a:dot(b), centred:sum(), centred:dot(centred), ((a - b) ^ 2):sum() }
        answers[dtype .. " " .. count] = ("%a "):rep(#sums):format(table.unpack(sums))
      end
    end
    return answers
  end

  it(
    "agree in every bit of long sums",
    function() assert.same(answers_on(helper.backends.replay), answers_on(helper.backends.cuda)) end
  )
end)
