-- Runs the examples of the manual: Lua on a replayed machine, shell recipes against a fake driver with eight GPUs,
-- and console transcripts, whose output must be as printed.

local fake = require("spec.support.fake")
local helper = require("spec.support.helper")

local function workplace()
  local folder = helper.folder()
  helper.run({ "ln", "-s", helper.root .. "/scripts", folder })
  for _, program in ipairs({ "python", "torchrun", "docker", "jupyter" }) do
    helper.write_to(folder .. "/" .. program, '#!/bin/sh\necho "${CUDA_VISIBLE_DEVICES:?}" >>jobs\n')
    helper.run({ "chmod", "+x", folder .. "/" .. program })
  end
  return folder
end

local function shell(script)
  local folder = workplace()
  local options = fake.driver(8):options({ PATH = ("%s:%s/scripts:%s"):format(folder, helper.root, os.getenv("PATH")) })
  options.env.LD_LIBRARY_PATH = options.env.LD_LIBRARY_PATH:gsub("/sanitized", "")
  options.env.LUA_CPATH_5_4 = os.getenv("LUA_CPATH_5_4"):gsub("/sanitized", "")
  local result = helper.run({ "env", "-C", folder, "sh", "-ec", script }, options)
  assert(result.status == 0, result.stderr)
  return result, helper.read(folder .. "/jobs") or ""
end

local CHECKS = {}

function CHECKS.lua(code)
  local path, env = helper.write(code, "example.lua"), { CUDEV_MACHINE = "dgx-a100" }
  local as_site = code:find("^%-%- /etc/cudev") and { CUDEV_SITE_CONFIG = path, CUDEV_MACHINE = "dgx-a100" }
  local result = code:find("^%-%- A policy") and helper.cudev({ "pick", "--policy", path }, { env = env })
    or as_site and helper.cudev({ "pick" }, { env = as_site })
    or helper.lua(code, { env = env })
  assert.equal(0, result.status, result.stderr)
end

function CHECKS.sh(script)
  local result, jobs = shell(script)
  local expected = tonumber(script:match("seq (%d+)")) or script:find("for suite") and 3
  assert.is_true(not expected or expected == select(2, jobs:gsub("\n", "")), result.stderr)
  assert.is_true(jobs ~= "" or result.stdout ~= "")
end

function CHECKS.console(transcript)
  local command, output = transcript:match("^%$ ([^\n]*)\n(.*)$")
  assert.equal(output, shell(command).stdout)
end

-- The shell lines of these two pages install and compile; the package and embedding tests do that.
local LUA_ONLY = { ["docs/install.md"] = true, ["docs/embedding.md"] = true }

describe("the manual", function()
  for page in helper.run({ "sh", "-c", "ls README.md docs/*.md" }).stdout:gmatch("%S+") do
    local text = helper.read(page)
    for at, kind, body in text:gmatch("\n()```(%a+)\n(.-\n)```") do
      if CHECKS[kind] and (kind == "lua" or not LUA_ONLY[page]) then
        local line = select(2, text:sub(1, at):gsub("\n", "")) + 1
        it(("has a working example at %s:%d"):format(page, line), function() CHECKS[kind](body) end)
      end
    end

    it("has no broken link in " .. page, function()
      local broken = {}
      for target in text:gmatch("%]%(([^)#]+)") do
        broken[#broken + 1] = not helper.read((page:match("^.*/") or "") .. target) and target or nil
      end
      assert.same({}, broken)
    end)
  end

  it(
    "has the API page that `make docs` writes",
    function() assert.equal(helper.run({ "lua5.4", "tools/reference.lua" }).stdout, helper.read("docs/api.md")) end
  )
end)
