local cudev = require("cudev")
local helper = require("spec.support.helper")

describe("a where expression, in a host", function()
  before_each(function() helper.use("workstation") end)

  it("leaves the host's finalisers their string methods and their memory", function()
    local results, is_picking = {}, true
    local function plant()
      setmetatable({}, {
        __gc = function()
          results[#results + 1] = pcall(function() return ("x"):rep(17 << 20):gsub("^y", "") end)
          if is_picking and #results < 3 then
            plant()
          end
        end,
      })
    end
    collectgarbage("incremental", 100, 1000) -- one cycle after another, however much earlier specs have left
    finally(function() collectgarbage("incremental", 200, 100) end)
    collectgarbage()
    plant()
    for _ = 1, 1000 do
      assert(cudev.pick({ where = "(function() for i = 1, 3e4 do local _ = { i } end return true end)()" }))
      if #results >= 3 then
        break
      end
    end
    is_picking = false
    assert.same({ true, true, true }, { table.unpack(results, 1, 3) })
  end)

  it("can change neither the host's libraries nor the GPU", function()
    local vandal = "(function() string.upper, math.pi, processes[1] = nil, 3, 1 return index == 1 end)()"
    assert.same({}, cudev.pick({ where = vandal }).gpus[1].processes)
    assert.same({ "A", 3 }, { ("a"):upper(), math.pi // 1 })
    assert.is_true(math.pi > 3)
  end)

  it("refuses a pattern that could take too long, whatever follows it", function()
    local expression = "uuid:match('.*.*.*.*.*.*.*.*.*.*.*.*!', 1, true)"
    assert.error_matches(function() cudev.pick({ where = expression }) end, "could take too long")
  end)

  it("lets Ctrl-C through as Ctrl-C", function()
    local endless = "(function() while true do end end)()"
    local pick <close> = helper.start({ helper.command, "pick", "--machine", "workstation", "--where", endless })
    helper.await(function() return select(2, pick:output()):find("replaying") end)
    helper.sleep(0.2)
    pick:kill("INT")
    assert.equal(130, pick:wait().status)
    assert.matches("^cudev: replaying[^\n]*\n$", pick.stderr)
  end)
end)
