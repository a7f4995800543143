local Desk = require("spec.support.desk")
local helper = require("spec.support.helper")
local tables = require("cudev.util.tables")

local FROZEN = helper.read("spec/frozen/jobs-1.sql")

local function make_store(d, script)
  helper.run({ "mkdir", "-p", d.store })
  local connection = assert(require("luasql.sqlite3").sqlite3():connect(d.store .. "/jobs.db"))
  for statement in script:gsub("\n%-%-[^\n]*", ""):gmatch("(.-);\n") do
    assert(connection:execute(statement))
  end
  connection:close()
  return d.store .. "/jobs.db"
end

describe("the job store", function()
  -- Its job's environment lacks ASan's runtime.
  helper.needing("plain-build", not helper.sanitized)("of version 1 opens whole, and its queued job runs", function()
    local d <close> = Desk.new(1)
    make_store(d, FROZEN:gsub("/the/ledger", d.env.CUDEV_LOCK_DIR):gsub("/the/desk", d.folder))
    assert.same({
      id = 1,
      state = "failed",
      command = { "python", "train.py", "--note", "it's" },
      note = "a note",
      cwd = "/",
      request = { count = 2, ["for"] = 7200 },
      gpus = { "GPU-0", "GPU-1" },
      submitted = 1700000000,
      started = 1700000060,
      ended = 1700003660,
      exit = 3,
      tries = 1,
      log = d.store .. "/logs/1.log",
      peak_memory = 10 << 30,
      mean_utilization = 80.5,
      energy = 7.2e6,
    }, d:job(1))
    d:await(3, "done")
    assert.same({ "failed ended done", "kept 0027\n" }, { d:states(), d:cudev({ "logs", 3 }).stdout })
    assert.same({ count = 1, share = 1 / 3, where = "sm >= 80", retries = 2 }, d:job(3).request)
    assert.equal(4, d:submit({ "true" }))
    local row = d:json({ "report", "--since", "forever", "--json" })[1]
    assert.same({ "u1", 2, 1, 2.5 }, { row.user, row.jobs, row.failures, row.gpu_hours })
  end)

  it("of version 2 opens whole, and a job's pauses are not counted as use", function()
    local d <close> = Desk.new(1)
    make_store(d, helper.read("spec/frozen/jobs-2.sql"))
    local job = d:job(1)
    assert.same({ "done", 3, { count = 1, preempt = "pause" } }, { job.state, job.preemptions, job.request })
    assert.equal(1.5, d:json({ "report", "--since", "forever", "--json" })[1].gpu_hours)
    d:await(d:submit({ "true" }), "done")
  end)

  it("that is made today has the columns and indexes of one that was brought up to date, and no WAL", function()
    local new <close> = Desk.new(1)
    local old <close> = Desk.new(1)
    new:await(new:submit({ "true" }), "done")
    make_store(old, FROZEN .. "UPDATE jobs SET state = 'cancelled' WHERE id = 3;\n")
    old:jobs()
    local schemas = tables.map({ new, old }, function(d)
      local store <close> = require("cudev.store").read_only(d.store)
      local sql = [[SELECT group_concat(part) FROM (SELECT sql AS part FROM sqlite_master WHERE type = 'index'
        UNION SELECT m.name || '.' || c.name || c.type FROM sqlite_master AS m, pragma_table_info(m.name) AS c
        WHERE c.name NOT IN ('awaits', 'awaits_behind') ORDER BY 1)]]
      return { store:value(sql), store:value("PRAGMA journal_mode"), store.version }
    end)
    assert.same({ schemas[2][1], "delete", 2 }, schemas[1])
  end)

  it("syncs the deletion of its journal, which is what commits", function()
    local store <close> = require("cudev.store").open(helper.path("store"))
    assert.equal(3, store:value("PRAGMA synchronous"))
  end)

  it("that is damaged, foreign or from a later cudev gets a clear error, and is left untouched", function()
    local function damaged(change)
      return function(d)
        local path = make_store(d, FROZEN)
        return helper.write_to(path, change(helper.read(path)))
      end
    end
    for _, case in ipairs({
      { "is damaged", damaged(function(bytes) return bytes:sub(1, #bytes // 2) end) },
      { "is damaged", damaged(function(bytes) return ("not a database"):rep(8) .. bytes end) },
      { "is damaged", damaged(function(bytes) return bytes:sub(1, 4096) .. ("\255"):rep(#bytes - 4096) end) },
      { "no job store of cudev's", function(d) return make_store(d, "CREATE TABLE jobs (id);\n") end },
      {
        "has version 3, which needs a newer cudev",
        function(d) return make_store(d, FROZEN .. "PRAGMA user_version = 3;\n") end,
      },
    }) do
      local d <close> = Desk.new(1)
      local path = case[2](d)
      local before = helper.read(path)
      for _, args in ipairs({
        { "jobs" },
        { "submit", "true" },
        { "cancel", "--all" },
        { "retry", "1" },
        { "logs", "1" },
        { "report" },
      }) do
        local result = d:cudev(args)
        assert.same({ 2, case[1] }, { result.status, result.stderr:match(case[1]) }, result.stderr)
      end
      assert.equal("ran\n", d:cudev({ "run", "echo", "ran" }).stdout)
      d:await_quiet()
      assert.is_true(before == helper.read(path))
    end
  end)

  helper.needing("root", helper.is_root)("of another user is neither served nor made by root", function()
    local d <close> = Desk.new(1)
    helper.run({ "chown", "60001", make_store(d, FROZEN), d.folder })
    assert.matches("jobs.db belongs to 60001", d:cudev({ "jobs" }).stderr)
    assert.equal(0, d:cudev({ "run", "true" }, { env = { CUDEV_STATE_DIR = false, HOME = d.folder } }).status)
    d:await_quiet()
    assert.equal("", helper.run({ "ls", "-A", d.folder }).stdout)
  end)

  it("is under XDG_STATE_HOME or HOME, by the machine's name", function()
    local d <close> = Desk.new(1, { CUDEV_STATE_DIR = false })
    local host = require("cudev.core").system.host_name()
    d:submit({ "true" }, { env = { XDG_STATE_HOME = d.folder .. "/state" } })
    d:submit({ "true" }, { env = { HOME = d.folder } })
    d:await_quiet()
    assert.same(
      { "", "" },
      { d:read("state/cudev/" .. host .. "/logs/1.log"), d:read(".local/state/cudev/" .. host .. "/logs/1.log") }
    )
  end)
end)
