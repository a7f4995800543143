local Desk = require("spec.support.desk")
local helper = require("spec.support.helper")
local json = require("dkjson")
local machines = require("spec.support.machines")
local tables = require("cudev.util.tables")

local TWO = machines.file(machines.idle(2, { [1] = { memory_free = 1 << 30, processes = { { pid = 1 } } } }))

local function run(trace, flags)
  return helper.cudev({ "simulate", "--machine", TWO, helper.write(trace, "t.csv"), flags })
end

local function summary(trace, rules)
  local result = run(trace, { "--json", rules and { "--rules", rules } })
  return assert(json.decode(result.stdout), result.stderr)
end

local function waits(trace, rules) return tables.pluck(summary(trace, rules).users, "max_wait") end

local CLEAN = "submit,run,gpus,user,for\n0,100,1,ana,200\n10,50,2,bo,\n20,30,1,cy,60\n"

describe("cudev simulate", function()
  it("plays a trace on the machine's GPUs, idle, and sums it for each user and for all", function()
    local all = summary(CLEAN)
    assert.same({
      jobs = 1,
      mean_turnaround = 140,
      median_wait = 90,
      max_wait = 90,
      utilization = 1 / 3,
      preemptions = 0,
      user = "bo",
    }, all.users[2])
    all.users = nil
    assert.same(
      { jobs = 3, mean_turnaround = 90, median_wait = 0, max_wait = 90, utilization = 230 / 300, preemptions = 0 },
      all
    )
    assert.matches("\nbo +1 +2m +90s +90s +33%% +0\n.*\nall +3 +90s ", run(CLEAN).stdout)
  end)

  it("backfills only by a limit, ends a job at it, and follows priorities and shares", function()
    assert.same({ 0, 90, 130 }, waits((CLEAN:gsub("cy,60", "cy,"))))
    assert.equal(60, summary("submit,run,gpus,for\n0,100,1,1m\n").mean_turnaround)
    assert.equal(103, summary("submit,run,gpus,priority\n0,100,2,\n1,100,2,\n2,4,2,5\n").max_wait)
    assert.same({ 0, 0, 10 }, waits("submit,run,gpus,user,share\n0,10,2,a,1/2\n0,10,2,b,40G\n0,10,2,c,0.25\n"))
  end)

  it("tries the site's rules or others, and the three examples", function()
    local DAY = 86400
    local trace = ("submit,run,gpus,user\n0,%d,2,heavy\n1,10,2,heavy\n2,10,2,light\n"):format(5 * DAY)
    local for_heavy = helper.write("return { priority = function(_, user) return user == 'heavy' and 1 or 0 end }")
    assert.same({ 5 * DAY - 1, 5 * DAY + 8 }, waits(trace, for_heavy))
    assert.same({ 5 * DAY + 9, 5 * DAY - 2 }, waits(trace, "examples/rules-fair-share.lua"))
    local quota = waits(trace, "examples/rules-quota.lua")
    assert.is_true(quota[1] > 7 * DAY and quota[2] == 5 * DAY - 2)
    local refused = run(trace, { "--rules", helper.write("return { max_held = 1 }") })
    assert.matches("leave out 3 jobs that never started\n.*t.csv:2: a request for 2 GPUs", refused.stderr)
    local broken = helper.write("return { priority = function() error('boom') end }", "rules.lua")
    assert.matches("rules.lua:1: boom", run(trace, { "--rules", broken }).stderr)
  end)

  it("asks the rules nothing about a job that was requeued and has ended in the same second", function()
    local trace = "submit,run,gpus,priority,preempt\n0,0.5,2,0,requeue\n0.1,0.1,2,1,\n0.2,10,2,0,\n"
    local judged = summary(trace, helper.write("return { priority = function() return 0 end }"))
    assert.same({ 3, 1 }, { judged.jobs, judged.preemptions })
    assert.same(summary(trace), judged)
  end)

  it("plays a store's own history, with its notes", function()
    local d <close> = Desk.new(2)
    d:shell("true", { "-n", "2" })
    d:shell("true", { "-n", "2" })
    d:shell("true", { "-n", "2", "--note", "a deadline", "--for", "1h" })
    d:cudev({ "jobs", "--wait" })
    d:await_quiet()
    local store <close> = require("cudev.store").open(d.store)
    store:run("UPDATE tries SET queued = job, seen = started + iif(job = 3, 1, 100)")
    local plain = d:json({ "simulate", d.flags, "--json", d.store })
    local hurried =
      d:json({ "simulate", d.flags, "--json", "--rules", helper.root .. "/examples/rules-deadline.lua", d.store })
    assert.same({ 3, 3, true }, { plain.jobs, hurried.jobs, hurried.mean_turnaround < plain.mean_turnaround })
  end)

  for how, trace in pairs({
    ["a byte-order mark and CRLF"] = "\239\187\191" .. CLEAN:gsub("\n", "\r\n"),
    ["semicolons, and empty cells at the ends"] = CLEAN:gsub(",", ";"):gsub("\n", ";;\n") .. ";;;;;;\n",
    ["tabs and CR"] = CLEAN:gsub(",", "\t"):gsub("\n", "\r"),
    ["quotes, spaces and capitals"] = CLEAN:gsub("[%w]+", ' "%0" '):gsub("run", "Run"),
    ["a title, and no last line end"] = '"Jobs, as submitted"\n\n' .. CLEAN:sub(1, -2),
    ["other columns, in another order and unsorted"] = "x,for,user,gpus,run,submit\n"
      .. '"a\n""b""",60,cy,1,30.0,2e1\n,200,ana,1,100,0\n,,bo,2,50,10\n',
  }) do
    it("reads a trace with " .. how .. " as a clean one", function() assert.same(summary(CLEAN), summary(trace)) end)
  end

  for trace, cause in pairs({
    [""] = "t.csv: it is empty",
    ["submit,run,gpus\n"] = "t.csv: it has no job",
    ["submit,time,gpus\n1,2,1\n"] = "t.csv:1: the header has no column run",
    ["submit,run,gpus,run\n"] = "t.csv:1: the column run is there twice",
    ["submit,run,gpus\n\n1,soon,1\n"] = 't.csv:3: run: "soon" is not a number of seconds',
    ["submit,run,gpus\n1,-2,1\n"] = "t.csv:2: run: ",
    ["submit;run;gpus\n1;2,5;1\n"] = 't.csv:2: run: "2,5" is not a number of seconds',
    ["submit;run;gpus\n1;27.000;1\n"] = "t.csv:2: run: 27.000 may have a decimal point.*write 27000 or 27.0000",
    ["submit,run,gpus\n1,2,500,1\n"] = "t.csv:2: .*is there a comma in a number",
    ["submit,run,gpus\n1,2\n"] = "t.csv:2: gpus is empty",
    ["submit,run,gpus\n1,2,0.5\n"] = "t.csv:2: gpus: 0.5 is not a whole number",
    ["submit,run,gpus\n1,2,1\n1,2,3\n"] = "t.csv:3: 3 GPUs are needed, and the machine has 2",
    ["submit,run,gpus,share\n1,2,1,20\n"] = "t.csv:2: share: .*needs a unit",
    ["submit,run,gpus,preempt\n1,2,1,yes\n"] = "t.csv:2: preempt: ",
    ['submit,run,gpus\n1,"2,1\n'] = "t.csv:2: a quote is not closed",
    ["\255\254s\0"] = "UTF%-16",
  }) do
    it("refuses a trace, with: " .. cause, function()
      local result = run(trace)
      assert.same({ 2, "" }, { result.status, result.stdout })
      assert.matches(cause, result.stderr)
    end)
  end

  helper.needing("public-data", helper.shared("traces/philly-vc.csv"))("runs every job of the public traces", function()
    for name, count in pairs({ vc = 4090, mix = 2117 }) do
      local trace = helper.shared("traces/philly-" .. name .. ".csv")
      assert.equal(count, json.decode(helper.cudev({ "simulate", "--json", "--machine", "pcie-8", trace }).stdout).jobs)
    end
  end)
end)
