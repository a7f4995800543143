local examples = require("spec.release.examples")
local fake = require("spec.support.fake")
local helper = require("spec.support.helper")

local TUTORIALS = { ["docs/tutorial.md"] = true, ["docs/scripting.md"] = true }

local function anchors_of(text)
  local anchors = { [""] = true }
  for title in ("\n" .. text):gmatch("\n#+ ([^\n]*)") do
    anchors[title:lower():gsub("[^%w -]", ""):gsub(" ", "-")] = true
  end
  return anchors
end

describe("the manual", function()
  for page in helper.run({ "sh", "-c", "ls README.md docs/*.md" }).stdout:gmatch("%S+") do
    local text = helper.read(page)
    for _, example in ipairs(not TUTORIALS[page] and examples.of(page, text) or {}) do
      it("has a working example at " .. example.place, function() examples.check(example) end)

      if example.kind == "sh" and example.body:find("python") or example.body:find("jupyter") then
        it("starts no job if cudev fails at " .. example.place, function()
          local d <close> = examples.workplace(fake.no_driver())
          examples.shell(d, "-c", example.body)
          assert.is_nil(d:read("jobs"))
        end)
      end
    end

    it("has no broken link in " .. page, function()
      local broken = {}
      for target, anchor in text:gmatch("%]%(([^)#:]*)#?([^):]*)%)") do
        local linked = target == "" and text or helper.read((page:match("^.*/") or "") .. target)
        broken[#broken + 1] = not (linked and anchors_of(linked)[anchor]) and target .. "#" .. anchor or nil
      end
      assert.same({}, broken)
    end)
  end

  it("has a recipe for a reservation that leaves your other one alone when nothing is free", function()
    local d <close> = examples.workplace(fake.driver(1))
    d:cudev({ "reserve", "--for", "1h" })
    assert.equal(1, examples.shell(d, "-c", helper.read("docs/sharing.md"):match("```sh\n(%(.-)```")).status)
    assert.same({ 1 }, { #d:json({ "list", "--json" }).leases, d:read("jobs") })
  end)

  for page in pairs(TUTORIALS) do
    it("has " .. page .. " go as printed, from start to end, with no GPU", function()
      local d <close> = examples.workplace(fake.no_driver())
      local exports, commands = "", 0
      local function timeless(output) return (output:gsub("%d%d%-%d%d (%d+) +[%d.]+s ", "DATE %1 TIME ")) end
      local function check(command, output)
        local result
        pcall(helper.await, function() -- a reader looks at the jobs a moment later
          result = examples.shell(d, "-c", exports .. command)
          return timeless(output) == timeless(result.stdout) or not command:find("^cudev jobs")
        end)
        assert.equal(timeless(output), timeless(result.stdout), command .. "\n" .. result.stderr)
      end
      for _, example in ipairs(examples.of(page, helper.read(page))) do
        if example.kind == "lua" then
          d:write(example.body:match("^%-%- (%S+)"), example.body)
        else
          for command, output in (example.body:gsub("\n%$ ", "\n\0$ ")):gmatch("%$ ([^\n]*)\n(%Z*)") do
            check(command, output)
            exports, commands = exports .. (command:match("^export .*") or "") .. "\n", commands + 1
            if command:find("^cudev run") then -- its keeper gives it its number
              d:await_quiet()
            end
          end
        end
      end
      d:await_quiet()
      assert.is_true(commands > 2)
    end)
  end

  it("gives cures for messages that cudev has", function()
    local source = helper.run({ "sh", "-c", "find lua/cudev src -type f | xargs cat" }).stdout
    local composed = { ["outside CUDA_VISIBLE_DEVICES"] = true, ["disk is full"] = true }
    for message in helper.read("docs/commands.md"):match("## Messages(.-)\n## "):gmatch("\n| `([^`]*)`") do
      assert.is_true(composed[message] or source:find(message, 1, true) ~= nil, message)
    end
  end)

  it(
    "has the API page that `make docs` writes",
    function() assert.equal(helper.run({ "lua5.4", "tools/reference.lua" }).stdout, helper.read("docs/api.md")) end
  )
end)
