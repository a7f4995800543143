-- Caps on this machine's own GPU, with what NVML says as the judge.

local cap = require("cudev.lease.cap")
local capped = require("spec.cap.capped")
local cudev = require("cudev")
local helper = require("spec.support.helper")
local json = require("dkjson")
local tables = require("cudev.util.tables")

local MIB, GIB = 1 << 20, 1 << 30
local PROGRAMS = helper.build .. "/spec/cap"
local CLIENT = { PROGRAMS .. "/client", "lookup_v2" }

local ALLOCATORS = { "backend:native", "expandable_segments:True", "backend:cudaMallocAsync" }

local answers, has_module = capped.answers, helper.has_python_module

describe("a cap on a real GPU #heavy", function()
  local it = helper.needing("gpu", helper.has_gpu, helper.needing("plain-build", not helper.sanitized))
  local gpu, started, ledger = nil, {}, nil

  local function start_capped(bytes, argv, env)
    local runner = { helper.command, "run", "--cap", bytes .. "B", "--wait", "60", "--" }
    local own = { CUDA_VISIBLE_DEVICES = gpu.uuid, CUDEV_LOCK_DIR = ledger }
    local job = helper.start({ runner, argv }, { env = tables.merge(own, env or {}) })
    table.insert(started, job)
    return job
  end

  local function processes()
    return tables.find(assert(cudev.snapshot()).gpus, function(each) return each.uuid == gpu.uuid end).processes
  end

  ---What NVML counts for the processes of a job's group.
  local function held_by(job)
    local bytes = 0
    for _, process in ipairs(processes()) do
      local status = helper.read(("/proc/%d/stat"):format(process.pid)) or ""
      if tonumber(status:match(".*%) %S+ %d+ (%d+)")) == job.pid then
        bytes = bytes + process.memory
      end
    end
    return bytes
  end

  local function assert_full(bytes, job, name)
    local share = held_by(job) / bytes
    print(("  %s holds %.2f%% of %d MiB"):format(name, share * 100, bytes // MIB))
    assert.is_true(share >= 0.95 and share <= 1.02, name)
  end

  local function end_all()
    for _, job in ipairs(started) do
      job:__close()
    end
    started = {}
    if gpu then
      helper.await(function() return #processes() == 0 end)
    end
  end

  before_each(function()
    helper.use(nil)
    ledger = helper.path("ledger")
    if helper.has_gpu then
      local _ <close> = helper.with_env(helper.backends.cuda.env)
      gpu = assert(cudev.pick()).gpus[1]
    end
  end)
  after_each(end_all)

  it("replaces the driver's calls, however they are found", function()
    for _, words in ipairs({
      { CLIENT },
      { CLIENT[1], "lookup" },
      { CLIENT[1], "dlsym" },
      { PROGRAMS .. "/client-plt", "linked" },
      { PROGRAMS .. "/client-no-plt", "linked" },
    }) do
      start_capped(2 * GIB, { words, "unhooked", "retain 0", "total", "take plain 2048", "take plain 1024" })
    end
    for _, job in ipairs(started) do
      assert.same({ 0, 0, 2048, 2, 0 }, answers(job, 5), select(2, job:output()))
    end
  end)

  it("is filled, and refunded, by every kind of memory", function()
    local kinds = helper.sorted_words("plain pitched array array_3d mipmapped handle mapping async async_ptsz pool")
    local go = helper.path("go")
    for _, kind in ipairs(kinds) do
      local fill = ("fill %s 40"):format(kind)
      start_capped(3 * GIB, { CLIENT, "retain 0", "used", fill, "await " .. go, "give_all", "used", fill, "stay" })
    end
    for i, job in ipairs(started) do
      answers(job, 3)
      assert_full(3 * GIB, job, kinds[i])
    end
    helper.write_to(go, "")
    for i, job in ipairs(started) do
      local _, before, _, _, freed, after = table.unpack(answers(job, 7))
      assert.same({ 0, true }, { freed, math.abs(after - before) < 100 }, kinds[i] .. " " .. after)
      assert_full(3 * GIB, job, kinds[i] .. " again")
    end
  end)

  it("counts graphs, and makes pools give way", function()
    local scripts = {
      { "take graph 3072", "take graph 2048", "take graph 2048", "sync", "take plain 2048" },
      { "take graph_ptsz 3072", "take graph_ptsz 2048", "give_all", "sync", "take plain 2048" },
      { "take graph_of_two 4096", "take graph_of_two 2048", "sync", "give_all", "take plain 2048" },
      { "take async 3072", "keep", "take async 2048", "give", "take async 2304", "give", "sync", "take plain 2048" },
    }
    for _, script in ipairs(scripts) do
      start_capped(3 * GIB, { CLIENT, "retain 0", script, "stay" })
    end
    for i, job in ipairs(started) do
      local results = table.concat(answers(job, #scripts[i] + 1))
      assert.equal("02" .. ("0"):rep(#scripts[i] - 1), results, scripts[i][1])
      assert.is_true(held_by(job) <= 3 * GIB, scripts[i][1])
    end
  end)

  ---Runs the scripts at once, each as capped.check takes it and under a cap of its own.
  local function check_all(bytes, scripts)
    local seen = {}
    for _, script in ipairs(scripts) do
      local steps = {}
      for step in script:gmatch("%s*([^,]+)") do
        table.insert(steps, (step:gsub(" = .*", "")))
      end
      start_capped(bytes, { CLIENT, steps })
    end
    for i, job in ipairs(started) do
      local next_answer = job:wait().stdout:gmatch("[^\n]+")
      seen[i] = scripts[i]:gsub(
        "[^,]+",
        function(step) return (step:gsub(" = .*", "") .. " = " .. tostring(next_answer())):gsub(" = 0$", "") end
      ) .. job.stderr
    end
    assert.equal(table.concat(scripts, "\n"), table.concat(seen, "\n"))
  end

  it("spoils no capture, whether it measures pools or makes them give way", function()
    local scripts = {}
    for _, capture in ipairs({ "capture begin 0, %s, capture end", "capture begin_aside, %s, capture end_aside" }) do
      local steps = capture:format("total = 3072, take handle 2048, take handle 2048 = 2")
      table.insert(
        scripts,
        "retain 0, keep, take async 1024, give, take graph 1024, sync, " .. steps .. ", capture mode 0"
      )
    end
    for _, kind in ipairs({ "array", "async", "graph" }) do
      local steps = ("take K 3072 = 2, take K 1024"):gsub("K", kind)
      table.insert(scripts, "retain 0, capture mode 1, capture begin_aside, " .. steps .. ", capture end_aside")
    end
    check_all(3 * GIB, scripts)
  end)

  it(
    "counts the rarer contexts, pools and graphs",
    function()
      check_all(3 * GIB, {
        "init, create green, take async 2048, take plain 1024 = 2, give_all, destroy green, create v2, take plain 2048",
        "init, create v1, take handle 2800 = 2, destroy v1, take handle 2800",
        "retain 0, limit heap 3072 = 2, limit heap 2048, take plain 1024 = 2",
        "retain 0, take pool 1024, take pool 1024, destroy_pool, give, take plain 1024 = 2, "
          .. "give, sync, take plain 2048",
        "retain 0, take current_pool 2048, take current_pool 1024 = 2",
        "retain 0, take created_host_pool 1024, take plain 2048",
        "retain 0, take graph_uploaded 3072 = 2, take graph_uploaded 2048, take graph_uploaded 512",
      })
    end
  )

  it("charges larger stacks what they take", function()
    local job =
      start_capped(4 * GIB, { CLIENT, "retain 0", "limit stack 256", "limit stack 8", "fill plain 40", "stay" })
    assert.same({ 0, 2, 0 }, tables.slice(answers(job, 4), 1, 3))
    assert_full(4 * GIB, job, "a job with larger stacks")
  end)

  it("refuses a GPU outside the lease, to the driver's calls and the runtime's", function()
    local env = tables.merge(cap.variables(capped.account(4096)), { CUDA_VISIBLE_DEVICES = gpu.uuid })
    local steps = { "retain 0", "create v4", "create green", "take handle 2", "stay" }
    local client <close> = helper.start({ CLIENT, steps }, { env = env })
    assert.same({ 46, 46, 46, 46 }, answers(client, 4))
    assert.same({}, processes())
    local runtime = helper.run({ PROGRAMS .. "/runtime" }, { env = env })
    assert.matches("^%d+ 0 %d cudaErrorDevicesUnavailable cudaErrorDevicesUnavailable\n", runtime.stdout)
    assert.matches(gpu.uuid .. " is refused, since it is outside this job's lease", runtime.stderr, 1, true)
  end)

  it("is the GPU's size to nvidia-smi and to a script's device, but not to cudev's commands", function()
    local query = { "--id=" .. gpu.uuid, "--query-gpu=memory.total,memory.used,memory.free", "--format=csv,noheader" }
    assert.equal("8192 MiB, 0 MiB, 8192 MiB\n", start_capped(8 * GIB, { "nvidia-smi", query }):wait().stdout)
    assert.matches(" 0MiB / +8192MiB", start_capped(8 * GIB, { "nvidia-smi" }):wait().stdout)
    local code = "print(select(2, cudev.device(0):memory()) >> 20)"
    assert.equal("8192\n", start_capped(8 * GIB, { "lua5.4", "-l", "cudev", "-e", code }):wait().stdout)
    local seen = json.decode(start_capped(8 * GIB, { helper.command, "snapshot" }):wait().stdout)
    assert.equal(gpu.memory_total, tables.find(seen.gpus, function(each) return each.uuid == gpu.uuid end).memory_total)
  end)

  -- Among threads the child only execs. Cap or no cap, its call into the real driver can wait for ever for a lock
  -- that another thread had at the fork.
  for _, steps in ipairs({ { "threads_exec async 20", "give_all" }, { "take plain 100", "fork" } }) do
    it("leaves its room whole after " .. table.concat(steps, " and "), function()
      local job = start_capped(2 * GIB, { CLIENT, "retain 0", steps, "take plain 1300", "take plain 1300" })
      local results = answers(job, 5)
      assert.same({ 0, 0, 0, 2 }, { results[1], results[2], results[4], results[5] })
    end)
  end

  it("lets three jobs each fill a third of the GPU", function()
    local third = gpu.memory_free // 3
    for _, kind in ipairs({ "plain", "mapping", "async" }) do
      start_capped(third, { CLIENT, "retain 0", ("fill %s 128"):format(kind), "stay" })
    end
    for i, job in ipairs(started) do
      answers(job, 2)
      assert_full(third, job, "job " .. i)
    end
  end)

  it("lets four racing processes of one lease fill it together", function()
    local third, go = gpu.memory_free // 3, helper.path("go")
    local four = { "sh", "-c", '"$@" & "$@" & "$@" & "$@" & wait', "sh" }
    local job = start_capped(third, { four, CLIENT, "retain 0", "await " .. go, "fill plain 64", "stay" })
    answers(job, 4)
    helper.write_to(go, "")
    answers(job, 12)
    assert_full(third, job, "the lease")
  end)

  it("ends a job that clears its environment to escape, and tells it why", function()
    local escape = { "env", "-i", "LD_LIBRARY_PATH=" .. (os.getenv("LD_LIBRARY_PATH") or "") }
    local job = start_capped(2 * GIB, { escape, CLIENT, "retain 0", "take plain 4096", "stay" })
    assert.same({ 0, 0 }, answers(job, 2))
    assert.equal(143, job:wait().status)
    assert.matches("escaped its cap of 2 GiB, and holds 4%.%d GiB", job.stderr)
  end)

  it("gives a static CUDA runtime, and cudev, their own errors", function()
    local runtime = start_capped(4 * GIB, { PROGRAMS .. "/runtime" })
    local code = [[
      local m = assert(cudev.manager(0))
      local held = assert(m:zeros(1 << 31, "u8"))
      print(held:sum(), (select(3, m:zeros(1 << 31, "u8"))))]]
    local own = start_capped(4 * GIB, { "lua5.4", "-l", "cudev", "-e", code })
    assert.equal(("4096 42 1 cudaErrorMemoryAllocation cudaErrorMemoryAllocation\n"):rep(2), runtime:wait().stdout)
    assert.equal("0\tOUT_OF_MEMORY\n", own:wait().stdout .. own.stderr)
  end)

  local with_frameworks = it
  if helper.has_gpu then
    with_frameworks = helper.needing(
      "frameworks",
      has_module("torch") and has_module("jax") and has_module("cupy") and has_module("numba") and has_module("pynvml"),
      it
    )
  end

  with_frameworks("is the GPU's size to pynvml, and inside a capture with each of PyTorch's allocators", function()
    for _, allocator in ipairs(ALLOCATORS) do
      start_capped(8 * GIB, { "python3", "spec/cap/sizes.py" }, { PYTORCH_CUDA_ALLOC_CONF = allocator })
    end
    for i, job in ipairs(started) do
      assert.equal("8192 8192 8192 True 9.0\n", job:wait().stdout, ALLOCATORS[i] .. ": " .. job.stderr)
    end
  end)

  with_frameworks("gives PyTorch with each allocator, JAX, CuPy and Numba their own errors", function()
    local cases = {
      { "torch", "^6144 OutOfMemoryError$", ALLOCATORS[1] },
      { "torch", "^6144 OutOfMemoryError$", ALLOCATORS[2] },
      { "torch", "^6144 OutOfMemoryError$", ALLOCATORS[3] },
      { "jax", "^4%d%d%d %a+ RESOURCE_EXHAUSTED$" }, -- it sizes itself to three quarters
      { "cupy", "^6144 OutOfMemoryError$" },
      { "numba", "^6144 %a+Error$" },
    }
    for _, case in ipairs(cases) do
      local env =
        { PYTORCH_CUDA_ALLOC_CONF = case[3], NCCL_SOCKET_IFNAME = "lo", TORCHINDUCTOR_CACHE_DIR = helper.path() }
      start_capped(6 * GIB, { "python3", "spec/cap/frameworks.py", case[1] }, env)
    end
    local failures = {}
    for i, job in ipairs(started) do
      if not (job:wait().stdout:match("([^\n]*)\n$") or ""):find(cases[i][2]) or job.status ~= 0 then
        table.insert(failures, ("%s %s: %s%s"):format(cases[i][1], cases[i][3], job.stdout, job.stderr:sub(-1200)))
      end
    end
    assert.equal("", table.concat(failures, "\n"))
  end)
end)
