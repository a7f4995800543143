-- Pausing real programs on this machine's own GPU, as a user who is not root. The specs give the keeper's orders.
-- Starting a framework takes most of the time, so all the stories run side by side, as coroutines.

local cap = require("cudev.lease.cap")
local cudev = require("cudev")
local helper = require("spec.support.helper")
local tables = require("cudev.util.tables")

local MIB, GIB = 1 << 20, 1 << 30
local NOBODY = { "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups" }

local gpu

local Job = {}
Job.__index = Job

function Job:__close()
  self.child:__close()
  self.account:close()
end

---FOLDER in a word stands for the job's own. Options: env, bytes (a cap), is_plain (it gets no library).
local function start(argv, options)
  options = options or {}
  local folder = helper.folder()
  local path = folder .. "/account"
  cap.create(path, { gpu.uuid }, options.bytes, true)
  if helper.is_root then
    helper.run({ "chown", "-R", "65534", folder })
  end
  local env = tables.merge(
    { CUDA_VISIBLE_DEVICES = gpu.uuid, HOME = folder, XDG_CACHE_HOME = folder, CUDEV_LOCK_DIR = folder .. "/ledger" },
    { TORCHINDUCTOR_CACHE_DIR = folder, TORCHINDUCTOR_COMPILE_THREADS = "1", OMP_NUM_THREADS = "1" },
    options.is_plain and {} or cap.variables(path),
    options.env or {}
  )
  local words = tables.map(argv, function(word) return (word:gsub("FOLDER", folder)) end)
  local child = helper.start({ helper.is_root and NOBODY or {}, words }, { env = env })
  return setmetatable({ child = child, account = cap.open(path), folder = folder }, Job)
end

local function python(name) return { "python3", "spec/cap/paused.py", "FOLDER", name } end

local function sleep(seconds)
  local deadline = helper.now() + seconds
  repeat
    coroutine.yield()
  until helper.now() >= deadline
end

function Job:await(what, condition, seconds)
  local deadline = helper.now() + (seconds or 20)
  while true do
    local has_ended, result = self.child:poll(), condition()
    if result then
      return result
    elseif has_ended or helper.now() > deadline then
      local movement, stderr = self.account:movement(), select(2, self.child:output())
      local facts = { what, has_ended, movement.state, movement.problem, movement.wanted_by, stderr:sub(-1500) }
      error(("no %s: status %s, %s, problem %s, wanted by %s\n%s"):format(table.unpack(facts, 1, 6)), 0)
    end
    coroutine.yield()
  end
end

function Job:lines()
  local lines = {}
  for line in self.child:output():gmatch("([^\n]*)\n") do
    table.insert(lines, line)
  end
  return lines
end

function Job:line(number)
  return self:await("line " .. number, function() return self:lines()[number] end, 90)
end

function Job:await_state(state)
  self:await(state, function() return self.account:movement().state == state end)
end

function Job:await_call()
  return self:await("waiting call", function() return self.account:movement().wanted_by end)
end

function Job:pause()
  self.account:request_pause(15)
  self:await_state("paused")
end

function Job:resume()
  self.account:request_resume()
  self:await_state("running")
end

function Job:signal(name) helper.write_to(self.folder .. "/" .. name, "") end

function Job:status()
  return self:await("exit", function() return self.child:poll() end)
end

---By NVML.
function Job:held()
  local seen = tables.find(assert(cudev.snapshot()).gpus, function(each) return each.uuid == gpu.uuid end)
  return assert(tables.find(seen.processes, function(each) return each.pid == self.child.pid end)).memory
end

local function training()
  local plain <close> = start(python("train"), { is_plain = true })
  local job <close> = start(python("train"))
  local random = helper.random(1)
  job:line(1)
  for _ = 1, 40 do
    sleep(random() / 10)
    job:pause()
    job:resume()
  end
  job:line(#job:lines() + 1)
  job:signal("stop")
  assert.equal(0, job:status())
  local digests = job:lines()
  assert.equal(plain:line(#digests), digests[#digests])
  assert.not_equal(digests[1], digests[#digests])
  print(("  the training took %d steps"):format(#digests * 5))
end

---Every other pause finds it idle.
local function libraries()
  local job <close> = start(python("libraries"))
  local random, first_calls = helper.random(2), {}
  job:line(1)
  for round = 1, 200 do
    if round % 2 == 0 then
      job:signal("hold")
    end
    sleep(0.01 + random() / 50)
    job:pause()
    os.remove(job.folder .. "/hold")
    first_calls[job:await_call()] = true
    job:resume()
  end
  job:signal("stop")
  assert.same({ "right", 0 }, { job:line(2), job:status() })
  print("  the libraries waited in " .. table.concat(tables.keys(first_calls), ", "))
end

---It holds 2 GiB, and prints whether they are whole: at its start, and when told to check.
local function holding(name, argv, env)
  return function()
    local job <close> = start(argv, { env = env })
    assert.equal("true", job:line(1):lower())
    sleep(1)
    local worked_at, before = job.account:movement().worked_at, job:held()
    sleep(2)
    job:pause()
    local after = job:held()
    sleep(2)
    local movement = job.account:movement()
    assert.same({ worked_at }, { movement.worked_at, movement.wanted_by })
    print(("  %s: %d MiB, and %d while paused"):format(name, before // MIB, after // MIB))
    assert.is_true(before - after >= 2 * GIB and after < GIB)
    job:signal("check")
    job:await_call()
    job:resume()
    assert.equal("true", job:line(2):lower())
    job:pause()
    job:signal("stop")
    assert.equal(0, job:status(), select(2, job.child:output()))
    assert.not_matches("cudev: ", select(2, job.child:output()))
  end
end

local function terminated(name)
  return function()
    local job <close> = start(python(name .. "_until_term"))
    job:line(1)
    job:pause()
    job:await_call()
    job.child:kill("TERM")
    print(("  %s exits with %d"):format(name, job:status()))
    assert.is_true(job:status() == 1 or job:status() == 7, select(2, job.child:output()))
    assert.matches("the process is ending while it waits for its GPU", select(2, job.child:output()))
  end
end

local function interrupted()
  local job <close> = start(python("interrupted"))
  job:line(1)
  job:pause()
  job:signal("check")
  job:await_call()
  job.child:kill("INT")
  job:await("line on the interrupt", function() return select(2, job.child:output()):find("the interrupt") end)
  job:resume()
  assert.same({ 0, { "1048576.0", "interrupted", "-2097152.0" } }, { job:status(), job:lines() })
end

local SCRIPT = [[
  local function await(name) while not io.open("FOLDER/" .. name) do os.execute("sleep 0.05") end end
  io.stdout:setvbuf("line")
  local values = assert(assert(cudev.manager(0)):zeros(1 << 31, "u8"))
  values:fill(3)
  print(values:sum() == 3 << 31)
  await("check")
  print(values:sum() == 3 << 31)
  await("stop")]]

---Steps have commas between them.
local function client(steps)
  local argv = { helper.build .. "/spec/cap/client", "lookup_v2" }
  for step in steps:gmatch("%s*([^,]+)") do
    table.insert(argv, step)
  end
  return argv
end

---The wait that the first pause leaves behind in the driver must not harm the capture.
local function long_kernel()
  local job <close> = start(
    client(
      "retain 0, take plain 8, pattern, slow 3, await FOLDER/capture, capture begin 0, "
        .. "await FOLDER/end, capture end, launch, check, slow 2, await FOLDER/stop"
    )
  )
  job:line(4)
  job.account:request_pause(0.1)
  job:await_state("failed")
  assert.equal("a kernel did not end in time", job.account:movement().problem)
  job:resume()
  job:signal("capture")
  job:line(6)
  sleep(4)
  job:signal("end")
  job:line(11)
  job.account:request_pause(0.1)
  job:await_state("failed")
  job:signal("stop")
  assert.same({ 0, ("0"):rep(12) }, { job:status(), table.concat(job:lines()) })
end

local function several_processes()
  local three = { "sh", "-c", '"$@" & "$@" & "$@" & wait', "sh" }
  local steps = "retain 0, take plain 64, take mapping 8, pattern, work_in_threads FOLDER/stop, check"
  local job <close> = start(tables.joined(three, client(steps)))
  job:line(12)
  for _ = 1, 20 do
    sleep(0.02)
    job:pause()
    job:resume()
  end
  job:signal("stop")
  assert.same({ 0, ("0"):rep(18) }, { job:status(), table.concat(job:lines()) })
end

---From its start to its end, under a cap. A pause may fail, since the job may become unmovable.
local function paused_throughout(argv, gib, pattern, env)
  return function()
    local job <close> = start(argv, { bytes = gib * GIB, env = env })
    local deadline, pauses, unmovable = helper.now() + 100, 0, nil
    while not job.child:poll() and helper.now() < deadline do
      job.account:request_pause(15)
      local movement = job:await("answer", function()
        local seen = job.account:movement()
        return seen.state ~= "pausing" and seen
      end)
      unmovable = unmovable or movement.unmovable
      pauses = pauses + ((movement.state == "paused" and movement.staying > 0) and 1 or 0)
      job:resume()
      sleep(0.3)
    end
    print(("  %s: %d pauses; unmovable by %s"):format(argv[#argv]:match("[^/]*$"), pauses, unmovable or "nothing"))
    assert.equal(0, job:status(), select(2, job.child:output()):sub(-1500))
    assert.matches(pattern, (job.child:output()))
  end
end

local function framework(name) return { "python3", "spec/cap/frameworks.py", name } end

local function driver_calls()
  local job <close> = start(
    client(
      "retain 0, take plain 100, take pitched 16, take two_mappings 8, take small 64, "
        .. "take async 64, take mapping 8, pattern, launch, newest hide, capture begin 0, await FOLDER/end, "
        .. "capture end, await FOLDER/check, newest show, launch, check, tidy_at_exit, await FOLDER/stop"
    )
  )
  job:line(11)
  job.account:request_pause(0.1)
  job:await_state("failed")
  job:signal("end")
  job:pause()
  job:signal("check")
  job:resume()
  job:line(18)
  job:pause()
  job:signal("stop")
  assert.same({ 0, ("0"):rep(20) }, { job:status(), table.concat(job:lines()) })
end

local OWN_STORIES = {
  ["keeps every kind of the driver's memory, and a capture"] = driver_calls,
  ["is given up for a long kernel, and the job goes on"] = long_kernel,
  ["loses nothing of three processes with threads"] = several_processes,
  ["leaves a static runtime its errors, and its reset"] = paused_throughout(
    { helper.build .. "/spec/cap/runtime" },
    4,
    "^" .. ("4096 42 1 cudaErrorMemoryAllocation cudaErrorMemoryAllocation\n"):rep(2)
  ),
  ["frees a cudev script's memory"] = holding("cudev", { "lua5.4", "-l", "cudev", "-e", SCRIPT }),
}

local FRAMEWORK_STORIES = {
  ["leaves a training's bits the same after 40 pauses"] = training,
  ["leaves cuBLAS, cuDNN, cuFFT and cuSOLVER right through 200 pauses"] = libraries,
  ["frees PyTorch's memory"] = holding("PyTorch", python("torch")),
  ["frees PyTorch's expandable segments"] = holding(
    "expandable_segments",
    python("torch"),
    { PYTORCH_CUDA_ALLOC_CONF = "expandable_segments:True" }
  ),
  ["frees JAX's memory"] = holding("JAX", python("jax"), { XLA_PYTHON_CLIENT_MEM_FRACTION = ".1" }),
  ["frees CuPy's memory"] = holding("CuPy", python("cupy")),
  ["leaves PyTorch its cap, with NCCL and a capture"] = paused_throughout(
    framework("torch"),
    6,
    "6144 OutOfMemoryError\n$",
    { NCCL_SOCKET_IFNAME = "lo" }
  ),
  ["leaves Numba its cap"] = paused_throughout(framework("numba"), 6, "6144 %a+Error\n$"),
  ["leaves PyTorch whole after a SIGINT that comes while it waits"] = interrupted,
  ["lets SIGTERM end PyTorch, which has a handler"] = terminated("torch"),
  ["lets SIGTERM end CuPy, which has a handler"] = terminated("cupy"),
}

---Gives true, or the error, by name.
local function run_together(stories)
  local running, outcomes = {}, {}
  for name, story in pairs(stories) do
    running[name] = coroutine.create(story)
  end
  while next(running) do
    for name, thread in pairs(running) do
      local is_well, problem = coroutine.resume(thread)
      if coroutine.status(thread) == "dead" then
        coroutine.close(thread)
        running[name], outcomes[name] = nil, is_well or problem
      end
    end
    helper.sleep(0.002)
  end
  return outcomes
end

describe("a pause on a real GPU #heavy", function()
  local it = helper.needing("gpu", helper.has_gpu, helper.needing("plain-build", not helper.sanitized))
  local has_frameworks = helper.has_gpu
    and not tables.find(
      { "torch", "jax", "cupy", "numba" },
      function(name) return not helper.has_python_module(name) end
    )
  local with_frameworks = helper.has_gpu and helper.needing("frameworks", has_frameworks, it) or it
  local outcomes

  local function check(name)
    if not outcomes then
      helper.use(nil)
      local _ <close> = helper.with_env(helper.backends.cuda.env)
      gpu = assert(cudev.pick()).gpus[1]
      outcomes = run_together(tables.merge(OWN_STORIES, has_frameworks and FRAMEWORK_STORIES or {}))
    end
    if outcomes[name] ~= true then
      error(outcomes[name], 0)
    end
  end

  for _, name in ipairs(tables.keys(OWN_STORIES)) do
    it(name, function() check(name) end)
  end
  for _, name in ipairs(tables.keys(FRAMEWORK_STORIES)) do
    with_frameworks(name, function() check(name) end)
  end
end)
