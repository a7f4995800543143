-- Runs spec/cap/client.c under a cap, against the fake driver beside it.

local cap = require("cudev.lease.cap")
local helper = require("spec.support.helper")
local tables = require("cudev.util.tables")

local capped = { programs = helper.build .. "/spec/cap", MIB = 1 << 20, CONTEXT = 256, REFUSED = 2, uuids = {} }

for i, byte in ipairs({ "a0", "a1", "a2" }) do
  capped.uuids[i] = "GPU-" .. ("xxxx-xx-xx-xx-xxxxxx"):gsub("x", byte)
end

---A new account, by default for the first GPU.
function capped.account(mib, uuids)
  local path = helper.path("account")
  cap.create(path, uuids or { capped.uuids[1] }, mib * capped.MIB)
  return path
end

---A new account for a job that can be paused, on the first GPU, and by default with no cap.
function capped.movable(mib)
  local path = helper.path("account")
  cap.create(path, { capped.uuids[1] }, mib and mib * capped.MIB, true)
  return path
end

---Waits until an open account's movement has those values, and gives it.
function capped.await_movement(account, wanted, seconds)
  local seen
  local function matches()
    seen = account:movement()
    return not tables.find(tables.keys(wanted), function(name) return seen[name] ~= wanted[name] end)
  end
  if not pcall(helper.await, matches, seconds or 20) then
    require("luassert").same(wanted, seen)
  end
  return seen
end

---The MiB that are counted, by default on the first GPU.
function capped.counted(path, uuid)
  local account <close> = cap.open(path)
  return account:counted()[uuid or capped.uuids[1]] / capped.MIB
end

---Steps have commas between them. Options: how (as the client has it, or plt or no-plt), hash, env, prefix.
function capped.start(path, steps, options)
  options = options or {}
  local how = options.how or "lookup_v2"
  local words = { capped.programs .. "/client", how }
  if how:find("plt") then
    words = { capped.programs .. "/client-" .. how, "linked" }
  end
  for step in steps:gmatch("%s*([^,]+)") do
    table.insert(words, step)
  end
  local driver = { LD_LIBRARY_PATH = capped.programs .. "/" .. (options.hash or "gnu") }
  local env = tables.merge(driver, path and cap.variables(path) or {}, options.env or {})
  return helper.start({ options.prefix or {}, words }, { env = env })
end

---Waits for that many answers of a client, and gives them as numbers.
function capped.answers(child, count)
  return helper.await(function()
    local ended, answers = child:poll(), {}
    local stdout, stderr = child:output()
    for line in stdout:gmatch("([^\n]*)\n") do
      table.insert(answers, tonumber(line) or line)
    end
    assert(#answers >= count or not ended, ("the client ended with %s: %s%s"):format(ended, stdout, stderr))
    return #answers >= count and answers
  end, 60)
end

---Runs the steps to their end, and gives the answers and what was said on standard error.
function capped.run(path, steps, options)
  local child <close> = capped.start(path, steps, options)
  return capped.answers(child, select(2, steps:gsub(",", "")) + 1), child:wait().stderr
end

---Runs steps such as "retain 0, take plain 100, used = 356". Each must answer what follows its "=", or else 0.
function capped.check(path, script, options)
  local child <close> = capped.start(path, script:gsub(" = %-?%d+", ""), options)
  local answers, seen, wanted = capped.answers(child, select(2, script:gsub(",", "")) + 1), {}, {}
  for step in script:gmatch("%s*([^,]+)") do
    local verb = step:gsub(" = %-?%d+", "")
    table.insert(wanted, ("%s = %s"):format(verb, step:match(" = (%-?%d+)") or 0))
    table.insert(seen, ("%s = %s"):format(verb, answers[#wanted]))
  end
  require("luassert").same(wanted, seen)
  return child:wait()
end

return capped
