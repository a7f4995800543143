local helper = require("spec.support.helper")

local function words(command)
  local pipe <close> = assert(io.popen(command))
  return helper.sorted_words(pipe:read("a"))
end

local function unit_of(path) return (path:match("^src/(.*)%.[ch]$")) end

---For each file, with its header: the set of those that it includes or calls.
local function dependencies(folders)
  local needs, homes, imports = {}, {}, {}
  for _, path in ipairs(words("find " .. folders .. " -name '*.[ch]'")) do
    local unit = unit_of(path)
    needs[unit] = needs[unit] or {}
    for included in helper.read(path):gmatch('#include "(.-)%.h"') do
      needs[unit][included] = true
    end
    if path:find("%.c$") then
      local object = ("'%s/objects/src/%s.o'"):format(helper.build, unit)
      imports[unit] = words("nm -j --undefined-only " .. object)
      for _, symbol in ipairs(words("nm -j --defined-only --extern-only " .. object)) do
        homes[symbol] = unit
      end
    end
  end
  for unit, symbols in pairs(imports) do
    for _, symbol in ipairs(symbols) do
      needs[unit][homes[symbol] or unit] = true
    end
    needs[unit][unit] = nil
  end
  return needs
end

describe("the Lua modules", function()
  it("import only down the table of docs/architecture.md", function()
    local rows, count = {}, 0
    for row in helper.read("docs/architecture.md"):gmatch("\n| (`lua/cudev/.-) |") do
      count = count + 1
      for name in row:gmatch("([%w_]+)[/.lua]*`") do
        rows[name] = count
      end
    end
    local upward = {}
    for _, path in ipairs(words("find lua/cudev -name '*.lua'")) do
      local own = path:match("^lua/cudev/([%w_]+)")
      for name in helper.read(path):gmatch('require%("cudev%.([%w_]+)') do
        local is_of_c = name == "core" or name == "cap_account"
        if not is_of_c and name ~= own and assert(rows[name], name) <= assert(rows[own], own) then
          table.insert(upward, path .. " imports " .. name)
        end
      end
    end
    assert.same({}, upward)
  end)

  it(
    "have their SQL in one folder",
    function()
      assert.same({}, words("grep -rlE 'SELECT |UPDATE |INSERT |DELETE |store:(run|value)' lua --exclude-dir=store"))
    end
  )
end)

describe("the files of the backends, the core and the bindings", function()
  it("include and call one another in no circle", function()
    local needs = dependencies("src/base src/backend src/core src/lua")
    assert.is_true(needs["backend/cuda/launch"]["backend/cuda/context"], "calls are not seen")
    local lines = {}
    for unit, needed in pairs(needs) do
      for other in pairs(needed) do
        table.insert(lines, unit .. " " .. other .. "\n")
      end
    end
    local sorted = helper.run({ "tsort" }, { stdin = table.concat(lines) })
    assert.equal(0, sorted.status, sorted.stderr)
  end)
end)
