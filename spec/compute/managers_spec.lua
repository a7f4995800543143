local compute = require("spec.support.compute")
local cudev = require("cudev")
local helper = require("spec.support.helper")

local function is_open(manager) return (pcall(manager.usage, manager)) end

describe("while a pick's policy has yielded", function()
  before_each(function() helper.use("dgx-a100") end)
  teardown(compute.finish)

  ---Starts a pick whose policy calls `work` and yields, once. Gives a function that finishes it, and work's result.
  local function suspend(work)
    local has_yielded = false
    local function score()
      if not has_yielded then
        has_yielded = true
        coroutine.yield(work())
      end
      return 1
    end
    local resume = coroutine.wrap(function() return assert(cudev.pick({ policy = { score = score } })) end)
    return resume, resume()
  end

  it("a manager that the program opens outlasts the pick", function()
    local finish, policys = suspend(function() return cudev.manager(1) end)
    local a = assert(cudev.manager(2)):array({ 1, 2 })
    finish()
    assert.same({ 3, false }, { a:sum(), is_open(policys) })
  end)

  it("so does the policy's own, once the program has asked for it", function()
    local finish, policys = suspend(function() return cudev.manager(1) end)
    assert.equal(policys, cudev.manager(1))
    finish()
    assert.is_true(is_open(policys))
  end)

  it("the program can open a GPU that is leased, which the policy and its coroutines cannot", function()
    local lease <close> = assert(cudev.acquire())
    local finish, code = suspend(function() return (select(3, coroutine.wrap(cudev.manager)(lease.gpus[1]))) end)
    assert.equal("NO_DEVICE", code)
    assert.is_true(is_open(assert(cudev.manager(lease.gpus[1]))))
    finish()
  end)

  it("another pick shares its manager, which the last to end closes", function()
    local finish_first, manager = suspend(function() return cudev.manager(1) end)
    local finish_second = suspend(function() return cudev.manager(1) end)
    finish_first()
    assert.is_true(is_open(manager))
    finish_second()
    assert.is_false(is_open(manager))
  end)

  it("and is never resumed, its managers go with it", function()
    local manager = select(2, suspend(function() return cudev.manager(1) end))
    collectgarbage()
    collectgarbage()
    assert.is_false(is_open(manager))
  end)
end)
