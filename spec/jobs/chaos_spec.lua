-- Three users' jobs, while their submitters, dispatchers and keepers are killed and stopped at random, their disk
-- fills, and the clock steps. CHAOS_JOBS=3000 makes it long, and CHAOS_SEED gives another.

local Desk = require("spec.support.desk")
local helper = require("spec.support.helper")
local native = require("support.native")
local processes = require("cudev.util.processes")
local tables = require("cudev.util.tables")
local users = require("spec.support.users")

local JOBS, SEED = tonumber(os.getenv("CHAOS_JOBS") or "") or 80, tonumber(os.getenv("CHAOS_SEED") or "") or 1
local BATCH, LINES, LIMIT, PF_FORKNOEXEC = 5, 40, 0.4, 0x40

-- Its arguments are its name, its share in GiB, and its seconds.
local JOB = ([[echo "$1" >>order
  seq %d; lua5.4 "$WITNESS" witness "$1" "$2" "$3" close || exit
  [ "$3" != 60 ] || echo "$1" >>overran
  echo last >/dev/stderr]]):format(LINES)

local Chaos = {}
Chaos.__index = Chaos

local function new_chaos()
  local disk, clock = helper.folder("disk"), helper.write("0")
  local mount = 'mount -t tmpfs -o size=64m,mode=1777 none "$0" && echo up && exec sleep 86400'
  local self = { random = helper.random(SEED), disk = disk, clock = clock, people = {}, submits = {}, stopped = {} }
  self.init, self.blows, self.count = helper.start({ "unshare", "--mount", "sh", "-c", mount, disk }), {}, 0
  helper.await(function() return self.init:output() == "up\n" end)
  self.desk, self.enter = Desk.new(4), { "nsenter", "--mount", "--target", self.init.pid }
  for position = 1, 3 do
    local d = users.at(self.desk, 60000 + position)
    d.store, d.prefix = disk .. "/" .. position, { self.enter, "env", "-C", d.folder, d.prefix }
    d.env.CUDEV_STATE_DIR, d.env.WITNESS = d.store, users.root .. "/witness.lua"
    d.env.LD_PRELOAD, d.env.CLOCK_FILE = users.root .. "/build/support/clock.so", clock
    d.env.LUA_PATH_5_4, self.people[position] = users.root .. "/lua/?.lua;" .. (os.getenv("LUA_PATH") or ";"), d
  end
  local shared = tables.map({ "witness", "overran", "told" }, function(name) return self.desk:write(name) end)
  helper.run({ "chmod", "666", shared, self.desk:write("job", JOB) })
  return setmetatable(self, Chaos)
end

function Chaos:__close()
  local _ <close> = self.init
  self.desk:__close()
end

function Chaos:submit()
  local random, lines = self.random, {}
  local share, is_limited = random(2) == 1 and 10 * random(2, 5) or 80, random(8) == 1
  local flags = { share < 80 and { "--share", share .. "G" } or {}, "-n", random(8) == 1 and 2 or 1 }
  table.insert(flags, is_limited and { "--for", LIMIT } or {})
  table.insert(flags, random(2) == 1 and { "--on-end", 'echo "$CUDEV_LOG" >>told' } or {})
  for position = 1, BATCH do
    self.count = self.count + 1
    lines[position] = ("exec sh job %d %d %s\n"):format(self.count, share, is_limited and 60 or random(0, 30) / 100)
  end
  local d = self.people[random(3)]
  table.insert(
    self.submits,
    { d = d, child = d:start({ "submit", flags, "--file", "-" }, { stdin = table.concat(lines) }) }
  )
end

function Chaos:fill_disk(is_full)
  helper.run({ self.enter, "sh", "-c", is_full and 'cat /dev/zero >"$0"' or 'rm -f "$0"', self.disk .. "/filler" })
  self.full_until = is_full and helper.now() + 1 or nil
end

---A fork has its parent's name, and may be a shim by the time that it is hit. Killing a shim does lose its job.
local function has_become(name, pid)
  local flags = tonumber((processes.read(pid, "stat") or ""):match(".*%)" .. (" %S+"):rep(6) .. " (%d+)"))
  return flags and flags & PF_FORKNOEXEC == 0 and processes.name_of(pid) == name
end

function Chaos:strike()
  local random = self.random
  local name = ({ "lua5.4", "cudev-dispatcher", "cudev-keeper", "cudev-keeper" })[random(4)]
  local function is_fair(pid) return not processes.variable(pid, "CUDEV_LEASE") and has_become(name, pid) end
  local victims, signal = tables.filter(self.desk:processes(name), is_fair), ({ "KILL", "KILL", "STOP" })[random(3)]
  local victim = victims[1] and processes.find(victims[random(#victims)])
  if victim then
    native.kill(victim.pid, signal)
    self.blows[signal] = (self.blows[signal] or 0) + 1
    self.stopped[victim] = signal == "STOP" and helper.now() + random() or nil
  end
  if random(60) == 1 and not self.full_until then
    self:fill_disk(true)
    self.blows.full = (self.blows.full or 0) + 1
  elseif random(30) == 1 then
    os.rename(helper.write(tostring(random(-7200, 7200))), self.clock)
    self.blows.step = (self.blows.step or 0) + 1
  end
end

function Chaos:recover(now)
  for process, time in pairs(self.stopped) do
    if time <= now then
      self.stopped[process] = nil
      if processes.is_running(process) then
        native.kill(process.pid, "CONT")
      end
    end
  end
  if self.full_until and self.full_until <= now then
    self:fill_disk(false)
  end
end

---Submits and strikes until enough jobs have started. A submit may be killed, or find the disk full.
function Chaos:rage()
  local function count_started() return select(2, self.desk:read("order"):gsub("\n", "")) end
  local started, progress_at = 0, helper.now()
  while started < JOBS or helper.now() < progress_at + 1.5 do
    if count_started() > started then
      started, progress_at = count_started(), helper.now()
    end
    assert(helper.now() < progress_at + 120, "no job has started for two minutes")
    if started < JOBS and (self.random(4) == 1 and helper.now() > progress_at + 0.05 or self.random(12) == 1) then
      self:submit()
    end
    self:strike()
    self:recover(helper.now())
    helper.sleep(0.04)
  end
  self:recover(math.huge)
end

---The paths of the ledger's files, but for those that these arguments of `find` leave out.
function Chaos:ledger_files(...)
  return helper.run({ "find", self.desk.env.CUDEV_LOCK_DIR, "!", "-type", "d", ... }).stdout
end

---A process that is killed as it publishes leaves its draft, which its user's next look at the ledger removes.
function Chaos:await_drafts_gone()
  os.rename(helper.write("0"), self.clock) -- the stepped clock does not move the time by which a draft is aged
  helper.await(function()
    tables.map(self.people, function(d) d:cudev({ "list" }) end)
    return self:ledger_files() == ""
  end)
end

local function count_lines(text)
  local counts = {}
  for line in text:gmatch("[^\n]+") do
    counts[line] = (counts[line] or 0) + 1
  end
  return counts
end

local function check_job(d, job, starts, told)
  local name, seconds = job.command[3]:match("job (%d+) %d+ (%S+)")
  local log, place = helper.run({ d.prefix, "cat", job.log }).stdout, ("job %d of %s"):format(job.id, d.store)
  if seconds == "60" then
    assert.same({ "failed", 1, true }, { job.state, job.tries, (starts[name] or 0) <= 1 }, place)
    assert(tostring(job.reason):find("time limit"), place .. ": " .. require("dkjson").encode(job))
  else
    assert.same({ "done", 1, 1 }, { job.state, job.tries, starts[name] }, place .. ": " .. tostring(job.reason))
    local is_whole = log:find("^1\n.*\n" .. LINES .. "\nlast\n$") and select(2, log:gsub("\n", "")) == LINES + 1
    assert(is_whole or log:find("bytes of output were lost here"), place .. " has this log: " .. log)
  end
  assert.equal(job.request.on_end and 1, told[job.log], place .. ": the runs of its --on-end line")
  starts[name] = nil
  return log:find("were lost here") ~= nil
end

describe("in chaos #heavy", function()
  local can_mount = users.are_available
    and helper.run({ "unshare", "--mount", "mount", "-t", "tmpfs", "none", "/run" }).status == 0
  local it = helper.needing("root", can_mount, helper.needing("plain-build", not helper.sanitized))

  it("every job runs exactly once, within its GPUs and its limit, with its whole log, and nothing is left", function()
    local chaos <close> = new_chaos()
    chaos:rage()
    for _, submit in ipairs(chaos.submits) do
      submit.child:wait()
    end
    helper.await(function() return not (chaos.desk:processes()[1] or chaos.desk:processes()[1]) end, 120 + JOBS)

    local starts, told, ran, with_gaps =
      count_lines(chaos.desk:read("order")), count_lines(chaos.desk:read("told")), 0, 0
    for _, d in ipairs(chaos.people) do
      local find = 'cd "$0" && find running dispatchers logs ! -type d ! -name "*.log"'
      assert.equal("", helper.run({ d.prefix, "sh", "-c", find, d.store }).stdout)
      local jobs, printed = d:jobs(), 0
      for _, submit in ipairs(chaos.submits) do
        printed = math.max(printed, submit.d == d and tonumber(submit.child.stdout:match("(%d+)\n$")) or 0)
      end
      for _, job in ipairs(jobs) do
        -- A submit that is killed before it prints may have queued jobs, and started nobody to serve them.
        if job.id <= printed or job.state ~= "queued" and job.state ~= "running" then
          ran, with_gaps = ran + 1, with_gaps + (check_job(d, job, starts, told) and 1 or 0)
        end
      end
      assert.is_true(#jobs >= printed)
    end
    chaos.desk:await_quiet()
    assert.same({ {}, "" }, { starts, chaos.desk:read("overran"), (chaos.desk:read("witness"):match("OVER.-\n")) })
    assert.equal("", chaos:ledger_files("!", "-name", "." .. ("[0-9a-f]"):rep(12)))
    chaos:await_drafts_gone()
    local blows = chaos.blows
    local figures = { ran, blows.KILL, blows.STOP, blows.full or 0, blows.step or 0, with_gaps }
    print(
      ("  %d jobs, none lost: %d kills, %d stops, %d full disks, %d steps; %d logs have gaps"):format(
        table.unpack(figures)
      )
    )
    assert.is_true(ran >= JOBS)
  end)
end)
