local Desk = require("spec.support.desk")
local Store = require("cudev.store")
local fake = require("spec.support.fake")
local helper = require("spec.support.helper")
local json = require("dkjson")
local tables = require("cudev.util.tables")
local users = require("spec.support.users")

local HOUR = 3600

---Each try is { job, state, weight, hours ago that it was queued, started and ended, load, idle hours, joules }.
local function store_of(user, tries, folder)
  local store <close>, now = Store.open(folder or helper.path("store")), os.time()
  store:run("UPDATE owner SET user = ?", user)
  for id, try in ipairs(tries) do
    local job, state, weight, queued, started, ended, load, idle, energy = table.unpack(try, 1, 9)
    local sql = "REPLACE INTO jobs (id, state, command, submitted, queued, last_try) VALUES (?, ?, '[]', 0, 0, ?)"
    store:run(sql, job, state, id)
    sql = [[INSERT INTO tries (job, lease, gpus, labels, weight, is_counted, queued, started, seen, mean_utilization,
      idle_seconds, energy) VALUES (?, '', '', '', ?, 1, ?, ?, ?, ?, ?, ?)]]
    store:run(
      sql,
      job,
      weight,
      now - queued * HOUR,
      now - started * HOUR,
      now - ended * HOUR,
      load,
      idle and idle * HOUR,
      energy
    )
  end
  return store.folder
end

local function assert_row(expected, row)
  assert.same(tables.keys(expected), tables.keys(row))
  for field, value in pairs(expected) do
    assert.is_true(value == row[field] or math.abs(row[field] / value - 1) < 0.01, field .. " " .. row[field])
  end
end

describe("cudev report", function()
  it("sums by user over several stores, splits a job at --since, and counts a share as its fraction", function()
    local home = helper.folder()
    store_of("u1", { { 1, "done", 2, 30, 14, 6, 50, 4, 8e6 }, { 2, "failed", 8, 40, 30, 20, 99 } }, home .. "/a")
    store_of("u1", { { 1, "failed", 0.25, 12, 8, 6 }, { 1, "failed", 0.25, 6, 6, 4, 100, 0, 1e6 } }, home .. "/b")
    local other = store_of("u2", { { 1, "ended", 1, 2, 2, 1 } })
    local result = helper.cudev({ "report", "--since", "10h", "--json", other, home, home .. "/a" })
    local rows = json.decode(result.stdout)
    assert.same({ 0, 2 }, { result.status, #rows })
    assert_row({
      user = "u1",
      jobs = 2,
      failures = 1,
      gpu_hours = 9,
      idle_gpu_hours = 4,
      mean_utilization = 450 / 8.5,
      waited = 2 * HOUR,
      energy = 5e6,
      lent_gpu_hours = 0,
    }, rows[1])
    assert_row({ user = "u2", jobs = 1, failures = 0, gpu_hours = 1, waited = 0, lent_gpu_hours = 0 }, rows[2])
    assert.matches("\nu1 +3 +2 +97.00 +8.00 +0.00 +91%% +30h +2.50 kWh\n$", helper.cudev({ "report", home }).stdout)
    assert.matches("\nu1 +3 ", helper.cudev({ "report", home, "--since", "2001-02-03" }).stdout)
    assert.matches("neither a duration", helper.cudev({ "report", "--since", "2026-02-30" }).stderr)
  end)

  it("keeps a user's name as text, in a terminal and in a CSV cell", function()
    local store = store_of('=cmd("a,b")\27[2J\n', { { 1, "done", 1, 2, 2, 1 } })
    local header = "user,jobs,failures,gpu_hours,idle_gpu_hours,mean_utilization,waited,energy,lent_gpu_hours\n"
    assert.equal(
      header .. [["'=cmd(""a,b"")?[2J?",1,0,1,,,0,,0]] .. "\n",
      helper.cudev({ "report", "--csv", store }).stdout
    )
    assert.is_nil(helper.cudev({ "report", store }).stdout:find("\27"))
  end)

  it("counts real use only, and a run inside another lease once", function()
    local d <close> = Desk.new(fake.driver(1))
    d:cudev({ "run", "--machine", "dgx-a100", "true" })
    d:await(d:submit({ "--machine", "dgx-a100", "true" }), "done")
    d:await_quiet()
    assert.same({}, d:json({ "report", "--json" }))
    d:submit({ "cudev", "run", "true" })
    d:cudev({ "jobs", "--wait" })
    d:await_quiet()
    assert.same({ 4, 1 }, { #d:jobs(), d:json({ "report", "--json" })[1].jobs })
  end)

  helper.needing("root", users.are_available)("says which folders it could not read, and writes to none", function()
    local open, closed = store_of("u1", { { 1, "done", 1, 2, 2, 1 } }), store_of("u2", {})
    helper.run({ "chmod", "-R", "a+rX", open })
    local function listing() return helper.run({ "ls", "-lA", "--full-time", open, closed }).stdout end
    local before, folders = listing(), { closed, open, "/no/such", helper.folder() }
    local result = helper.run({ users.as(60001), users.command, "report", folders }, { env = users.env })
    assert.same({ 2, "u1" }, { result.status, result.stdout:match("\n(%w+)") })
    assert.matches(
      "3 folders that could not be read.*Permission denied.*/no/such: No such.*no job store",
      result.stderr
    )
    assert.equal(0, helper.cudev({ "report", open, closed }).status)
    assert.equal(before, listing())
  end)
end)
