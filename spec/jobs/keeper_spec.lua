-- What a keeper does for a job: its time limit, its cap, and the samples of its use.

local Desk = require("spec.support.desk")
local fake = require("spec.support.fake")
local helper = require("spec.support.helper")

local GiB, gate = 1 << 30, Desk.gate

---The words of a job that NVML could list, even in a container. It writes its id to `pid`, and ends at `go`.
local function on_a_gpu(d)
  helper.run({ "sh", "-c", 'mkdir -p "$0"/dev/nvidia && cp /bin/sh "$0"/dev/nvidia/job', d.folder })
  return { d.folder .. "/dev/nvidia/job", "-c", "echo $$ >pid; " .. gate("go") }
end

describe("--for", function()
  it("ends every process of the job and no other, and says why", function()
    local d <close> = Desk.new(2)
    d:write(
      "job",
      [[
      setsid sleep 601 &
      (env -i DESK="$DESK" setsid sleep 602 &)
      bash -c 'exec 10>&-; setsid sleep 603 &'
      bash -c 'exec 10>&-; env -i DESK="$DESK" setsid sleep 604 & sleep 1.2'
      sleep 605 & kill -STOP $!
      ls "$CUDEV_LOCK_DIR"/replay/*$CUDEV_LEASE >record
      sleep 606]]
    )
    local other <close> = d:start({ "run", "--for", "1h", "--", "tail", "-f", "/dev/null" })
    helper.await(function() return d:processes("tail")[1] end)
    local job <close> = d:start({ "run", "--for", "1h", "--", "sh", "job" })
    local reader <close> = helper.start({ "tail", "-f", (d:await_file("record"):gsub("\n", "")) })
    d:limit(2.5)
    assert.equal(143, job:wait().status)
    assert.matches("cudev: ending this job: it has reached its time limit of 2.5s\n", job.stderr)
    helper.await(function() return not d:processes("sleep")[1] end, 10)
    assert.same({}, { other:poll(), (reader:poll()) })
  end)

  it("reaches a process that has outlasted the command", function()
    local d <close> = Desk.new(1)
    assert.equal(0, d:cudev({ "run", "--for", "1h", "--", "sh", "-c", "setsid sleep 600 &" }).status)
    helper.await(function() return d:processes("sleep")[1] end)
    d:limit(1)
    d:await_quiet()
  end)

  it("keeps no pipe open once the command has ended", function()
    local d <close> = Desk.new(1)
    local line = 'cudev run --machine "$MACHINE" --for 1h -- sh -c "setsid sleep 600 >/dev/null 2>&1 &" 2>&1 | cat'
    local pipeline <close> = helper.start({ "sh", "-c", line }, { env = d.env })
    helper.await(function() return pipeline:poll() end)
    helper.await(function() return d:processes("sleep")[1] end)
    assert.equal(0, pipeline.status)
  end)

  it("kills a job that ignores it 30 s later, and holds its GPU until then #heavy", function()
    local d <close> = Desk.new(1)
    local job <close> =
      d:start({ "run", "--for", "1h", "--", "bash", "-c", "(trap '' TERM; exec sleep 600 10>&-) & wait" })
    helper.await(function() return d:processes("sleep")[1] end)
    local start = helper.now()
    d:limit(0.1)
    assert.equal(143, job:wait().status)
    assert.equal(0, d:cudev({ "run", "--wait", "60", "true" }).status)
    assert.same({ true, {} }, { helper.now() - start > 30, d:processes("sleep") })
  end)

  it("is the lease's deadline, by which list marks one that nobody has ended", function()
    local d <close> = Desk.new(1)
    local job <close> = d:start({ "run", "--for", "4s", "--", "sh", "-c", "echo up >up; exec sleep 600" })
    d:await_file("up")
    d:kill_supervisors()
    local lease = d:json({ "list", "--json" }).leases[1]
    assert.same({ true }, { math.abs(lease.deadline - lease.since - 4) < 1, lease["until"] })
    helper.await(function() return d:cudev({ "list" }).stdout:find("overdue") end)
    assert.is_nil(job:poll())
  end)

  it("takes only a time that a lease can last", function()
    local d <close> = Desk.new(1)
    for _, time in ipairs({ "0", "forever", "367d", "soon" }) do
      assert.matches("%-%-for: ", d:cudev({ "run", "--for", time, "true" }).stderr)
    end
  end)
end)

describe("--cap", function()
  local CLIENT = helper.build .. "/spec/cap/client"

  it("puts a run or a submitted job under a cap, within an outer one, and leaves no account behind", function()
    local d <close> = Desk.new(fake.driver(1))
    local variables = { "ASAN_OPTIONS=detect_leaks=0", "LD_LIBRARY_PATH=" .. helper.build .. "/spec/cap/gnu" }
    local job = { "env", variables, CLIENT, "lookup_v2", "retain 0", "total" }
    assert.equal(
      "0\n1024\n0\n2\n",
      d:cudev({ "run", "--cap", "1G", "--", job, "take plain 700", "take plain 100" }).stdout
    )
    assert.equal("0\n2048\n", d:cudev({ "run", "--cap", "4G", "--", "cudev", "run", "--cap", "2G", "--", job }).stdout)
    assert.equal("0\n3072\n", d:cudev({ "logs", "-f", d:submit({ "--cap", "3G", "--", job }) }).stdout)
    d:await_quiet()
    assert.equal("", helper.run({ "ls", "-A", d.env.CUDEV_LOCK_DIR }).stdout)
  end)

  it("is refused with the reason where it cannot reach, beside --share, or if it is too small", function()
    local d <close> = Desk.new(1)
    for _, case in ipairs({
      { 125, "docker's daemon", "run", "--cap", "1G", "--", "echo", "{docker-gpus}" },
      { 2, "docker's daemon", "submit", "--cap", "1G", "--", "echo", "--gpus={docker-gpus}" },
      { 2, "a reservation starts no job", "reserve", "--for", "1h", "--cap", "1G" },
      { 125, "share or cap, not both", "run", "--cap", "1G", "--share", "1G", "true" },
      { 125, "100 MiB cannot hold a CUDA context", "run", "--cap", "100M", "--wait", "forever", "true" },
      { 125, "cannot hold a CUDA context", "run", "--cap", "1/500", "--wait", "forever", "true" },
    }) do
      local result = d:cudev({ table.unpack(case, 3) })
      assert.same({ case[1], case[2] }, { result.status, result.stderr:match(case[2]) }, result.stderr)
    end
  end)

  it("ends a job that NVML shows over it for 10 s, and no job that is within 5% #heavy", function()
    local driver = fake.driver(2)
    local d <close> = Desk.new(driver)
    local e <close> = Desk.new(driver)
    local over <close> = d:start({ "run", "--cap", "10G", "--gpus", "0", "--", "env", "-i", on_a_gpu(d) })
    local within <close> = e:start({ "run", "--cap", "10G", "--gpus", "1", "--", on_a_gpu(e) })
    driver:processes(1, "Compute", { tonumber(e:await_file("pid")), 104 * GiB // 10 })
    local pid, start = tonumber(d:await_file("pid")), helper.now()
    driver:processes(0, "Compute", { pid, 11 * GiB })
    assert.equal(143, over:wait().status)
    assert.is_true(helper.now() - start >= 10)
    assert.equal("cudev: ending this job: it has escaped its cap of 10 GiB, and holds 11 GiB\n", over.stderr)
    e:write("go")
    assert.equal(0, within:wait().status)
  end)
end)

describe("a job's use", function()
  local function sampled(d, driver, flags, set_readings)
    d:submit({ flags, "--", on_a_gpu(d) })
    set_readings(tonumber(d:await_file("pid")))
    local function samples() return select(2, driver:log():gsub("nvmlDeviceGetPowerUsage 0", "")) end
    local before = samples()
    helper.await(function() return samples() > before + 3 end)
    d:write("go")
    return d:await(1, "done")
  end

  it("is its own processes' memory and load, and its part of the energy, on a shared GPU", function()
    local driver = fake.driver(1):set(0, "nvmlDeviceGetUtilizationRates", 0, 99)
    local d <close> = Desk.new(driver)
    local neighbour <close> = fake.process("neighbour")
    local job = sampled(d, driver, { "--share", "1/4" }, function(pid)
      driver:processes(0, "Compute", { pid, 3 * GiB, neighbour.pid, 9 * GiB })
      driver:set(0, "nvmlDeviceGetProcessUtilization", 0, pid, 40, neighbour.pid, 59)
    end)
    local row = d:json({ "report", "--json" })[1]
    local seconds = row.gpu_hours * 3600 * 4
    assert.equal(3 * GiB, job.peak_memory)
    assert.is_true(job.mean_utilization > 25 and job.mean_utilization <= 40, job.mean_utilization)
    assert.is_true(job.energy <= 61.5 / 4 * seconds + 0.1 and job.energy > 61.5 / 4 * (seconds - 2), job.energy)
    assert.matches("done +[%d-]+ 0 +[%d.]+s +3 GiB +%d%d%%", d:cudev({ "jobs" }).stdout)
  end)

  it("is the whole GPU's where it has that alone and its processes are hidden", function()
    local driver = fake.driver(1):set(0, "nvmlDeviceGetUtilizationRates", 0, 70)
    local d <close> = Desk.new(driver)
    local job = sampled(d, driver, {}, function() driver:memory(0, 80 * GiB, 60 * GiB, 19 * GiB) end)
    assert.same({ 19 * GiB, 70.0 }, { job.peak_memory, job.mean_utilization })
  end)

  it("is left out where it cannot be told, and a driver that fails harms no job", function()
    local driver =
      fake.driver(1):set(0, "nvmlDeviceGetPowerUsage", fake.NOT_SUPPORTED):processes(0, "Compute", { 4194303, GiB })
    local d <close> = Desk.new(driver)
    local job = sampled(d, driver, { "--share", "1G" }, function() end)
    assert.same({}, { job.peak_memory, job.mean_utilization, job.energy })
    d:await(d:shell(gate("end"), { "--share", "1G" }), "running")
    local function asked() return select(2, driver:log():gsub("nvmlDeviceGetCount_v2", "")) end
    local before = asked(driver:set(nil, "nvmlDeviceGetCount_v2", 999))
    helper.await(function() return asked() > before end)
    d:write("end")
    d:await(2, "done")
  end)

  it("shows everyone since when its lease has been idle, for as long as that is known", function()
    local driver = fake.driver(1)
    local d <close> = Desk.new(driver)
    local function idle_since() return d:json({ "list", "--json" }).leases[1].idle_since end
    d:await(d:shell(gate("go")), "running")
    assert.is_true(math.abs(helper.await(idle_since) - os.time()) < 30)
    assert.matches("%(idle %d+s, no process%)", d:cudev({ "list" }).stdout)
    assert.matches("cudev_user_idle_gpus{[^\n]*} 1\n", d:cudev({ "metrics" }).stdout)
    driver:set(0, "nvmlDeviceGetUtilizationRates", 0, 50)
    helper.await(function() return not idle_since() end)
    driver:set(0, "nvmlDeviceGetUtilizationRates", 0, 0)
    helper.await(idle_since)
    driver:set(0, "nvmlDeviceGetUtilizationRates", fake.NOT_SUPPORTED)
    helper.await(function() return not idle_since() end)
  end)
end)
