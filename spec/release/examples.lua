-- Runs the examples of a manual: Lua on a replayed machine, shell recipes against a fake driver with eight GPUs, and
-- console transcripts, whose output must be as printed.

local Desk = require("spec.support.desk")
local assert = require("luassert")
local fake = require("spec.support.fake")
local helper = require("spec.support.helper")

local examples = {}

---A desk whose programs only note that they were run. `scripts` is a checkout's folder of that name.
function examples.workplace(driver, scripts)
  local d = Desk.new(driver or fake.driver(8))
  helper.run({ "ln", "-s", scripts or helper.root .. "/scripts", d.folder })
  for _, program in ipairs({ "python", "torchrun", "docker", "jupyter" }) do
    helper.run({ "chmod", "+x", d:write(program, '#!/bin/sh\necho "$CUDA_VISIBLE_DEVICES" >>jobs\n') })
  end
  d.env.PATH = d.folder .. ":" .. d.env.PATH
  return d
end

function examples.shell(d, flags, script)
  d.env.LD_LIBRARY_PATH = d.env.LD_LIBRARY_PATH:gsub("/sanitized", "")
  d.env.LUA_CPATH_5_4 = os.getenv("LUA_CPATH_5_4"):gsub("/sanitized", "")
  return helper.run({ "env", "-C", d.folder, "sh", flags, script }, { env = d.env })
end

local CHECKS = {}

function CHECKS.lua(code, d)
  local name = code:match("^%-%- /etc/cudev/(%S+)") or "example.lua"
  local path = d:write(name, code)
  local result
  d.env.CUDEV_MACHINE = "dgx-a100"
  if code:find("^%-%- A policy") then
    result = d:cudev({ "pick", "--policy", path })
  elseif name ~= "example.lua" then
    result = d:cudev({ "reserve", "--for", "1h", "--note", "n" })
  else
    result = helper.lua(code, { env = d.env })
  end
  assert.equal(0, result.status, result.stderr)
end

function CHECKS.sh(script, d)
  local result = examples.shell(d, "-ec", script)
  local jobs = d:read("jobs") or ""
  local expected = tonumber(script:match("seq (%d+)")) or script:find("for suite") and 3
  assert.equal(0, result.status, result.stderr)
  assert.is_true(not expected or expected == select(2, jobs:gsub("%S\n", "")), result.stderr)
  assert.is_true(jobs:find("%S") ~= nil or result.stdout ~= "")
end

function CHECKS.console(transcript, d)
  local command, output = transcript:match("^%$ ([^\n]*)\n(.*)$")
  local result = examples.shell(d, "-c", command)
  assert.same({ 0, output }, { result.status, result.stdout }, result.stderr)
end

function examples.check(example, scripts)
  local d <close> = examples.workplace(nil, scripts)
  CHECKS[example.kind](example.body, d)
end

-- The shell lines of these two pages install and compile; the package and embedding tests do that.
local LUA_ONLY = { ["docs/install.md"] = true, ["docs/embedding.md"] = true }

---Each is { kind, body, place }.
function examples.of(page, text)
  local found = {}
  for at, kind, body in text:gmatch("\n()```(%a+)\n(.-\n)```") do
    if CHECKS[kind] and (kind == "lua" or not LUA_ONLY[page]) then
      local line = select(2, text:sub(1, at):gsub("\n", "")) + 1
      table.insert(found, { kind = kind, body = body, place = page .. ":" .. line })
    end
  end
  return found
end

return examples
