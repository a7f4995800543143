-- Each backend call, host allocation and Lua allocation of a whole job fails in turn: once, and from then on.
-- spec/faults/sweep.lua checks each time that the error is given, nothing leaks and the job can be done again.

local fake = require("spec.support.fake")
local helper = require("spec.support.helper")
local tables = require("cudev.util.tables")

-- Choosing makes thousands of Lua allocations, so they are sampled. FAULT_POINTS=100000 tries every one.
local LUA_POINTS = 80
if helper.sanitized then
  LUA_POINTS = 20
end

local OPENING = "start can_run open enter alloc copy sync reduce answer "

-- The calls whose failure each job must be seen to report, lest a sweep pass by reaching nothing.
local REPORTED = {
  pick = { backend = OPENING .. "identify", host = "malloc calloc mmap tsearch opendir" },
  lease = { backend = OPENING .. "identify", host = "malloc calloc mmap tsearch opendir" },
  watch = { backend = "start can_run open identify", host = "malloc calloc opendir" },
  reduce = { backend = OPENING .. "fill random check_pointer follow", host = "malloc calloc mmap tsearch" },
  files = { backend = OPENING, host = "malloc calloc realloc mmap tsearch fopen newlocale" },
  express = {
    backend = OPENING .. "assign poll clock matmul compile launch check_pointer follow",
    host = "malloc calloc mmap tsearch",
  },
  solve = {
    backend = OPENING .. "fill multiply scale axpy plan_spmv spmv",
    host = "malloc calloc realloc mmap tsearch fopen newlocale",
  },
}

-- These are tried again, or are made while clearing up. No other backend call's failure may go unmentioned.
local MAY_BE_ABSORBED = { alloc = true, enter = true, start = true, identify = true }

local function start(workload, source, mode, env)
  local argv = { "lua5.4", "spec/faults/sweep.lua", workload, source, mode }
  if source == "lua" then
    table.insert(argv, os.getenv("FAULT_POINTS") or LUA_POINTS)
  end
  local cpath = helper.build .. "/faults/?.so;" .. package.cpath
  env = tables.merge(env or {}, { CUDEV_LOCK_DIR = helper.folder("faults"), LUA_CPATH_5_4 = cpath })
  return helper.start(argv, { env = env })
end

local function sweep(workload, source, env)
  local once <close> = start(workload, source, "once", env)
  local lasting <close> = start(workload, source, "lasting", env)
  local outcomes = { reported = {}, absorbed = {} }
  for _, child in ipairs({ once, lasting }) do
    child:wait(600)
    assert.equal(0, child.status, child.stderr)
    for outcome, call in child.stdout:gmatch("(%l+) ([%w_]+)\n") do
      outcomes[outcome][call] = true
    end
  end
  return outcomes
end

local function assert_reported(calls, outcomes)
  for call in calls:gmatch("%S+") do
    assert.is_true(outcomes.reported[call], "no failure of " .. call .. " was reported")
  end
end

for _, workload in ipairs({ "pick", "lease", "watch", "reduce", "files", "express", "solve" }) do
  describe("a whole " .. workload .. " says why, leaks nothing and can be done again", function()
    it("when a backend call fails", function()
      local outcomes = sweep(workload, "backend")
      assert_reported(REPORTED[workload].backend, outcomes)
      for call in pairs(outcomes.absorbed) do
        assert.is_true(MAY_BE_ABSORBED[call], "a failure of " .. call .. " was swallowed")
      end
    end)

    it("when a host allocation fails", function() assert_reported(REPORTED[workload].host, sweep(workload, "host")) end)

    it("when a Lua allocation fails", function() assert_reported("lua_Alloc", sweep(workload, "lua")) end)
  end)
end

describe("the job store says why and can be used again when a Lua allocation fails", function()
  local it = helper.needing("plain-build", not helper.sanitized) -- what LuaSQL loses would be reported as a leak

  for _, workload in ipairs({ "jobs", "submit" }) do
    for _, mode in ipairs({ "once", "lasting" }) do
      it(("in cudev.%s, %s"):format(workload, mode), function()
        local env = { CUDEV_STATE_DIR = helper.path("state") }
        local _ <close> = helper.with_env(env)
        helper.use("dgx-a100")
        local new = require("cudev.jobs.submit").check({ { "echo", "first" } }, { count = 1 })
        local store <close> = require("cudev.jobs.open").store()
        require("cudev.store.submissions").add(store, new)
        local _ <close> = assert(store:lock(require("cudev.jobs.dispatch").lock_of(new.context.id))) -- so none starts

        local child <close> = start(workload, "lua", mode, env)
        assert.equal(0, child:wait(600).status, child.stderr)
        local _, reported = child.stdout:gsub("reported lua_Alloc", "")
        local _, lost = child.stdout:gsub("lost descriptor", "")
        assert.is_true(lost < reported / 5, ("%d of %d failures lost a descriptor"):format(lost, reported))
        local rows = store:run("SELECT count(*) AS n FROM jobs UNION ALL SELECT count(*) FROM submissions")
        assert.equal(rows[1].n, rows[2].n)
        assert.equal(rows[1].n - 1, store:value("SELECT count(*) FROM needs"))
      end)
    end
  end
end)

describe("compiling says why, leaks nothing and can be done again", function()
  local it = helper.needing("nvrtc", helper.has_nvrtc)

  it("when a host allocation fails", function()
    local driver = fake.driver(2):cuda({ 0, 1 })
    assert_reported("malloc calloc tsearch open_memstream", sweep("compile", "host", driver.env))
  end)
end)
