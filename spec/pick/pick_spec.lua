local cudev = require("cudev")
local helper = require("spec.support.helper")
local machines = require("spec.support.machines")

local GiB = 1 << 30

local function picked(options) return machines.indexes(cudev.pick(options)) end

local function refusal(options)
  local choice, message, code = cudev.pick(options)
  assert.same({ nil, "NO_MATCH" }, { choice, code })
  return message
end

describe("a pick", function()
  before_each(function() helper.use("workstation") end)

  it("gives the GPUs, their UUIDs, and a verdict on each", function()
    local choice = assert(cudev.pick({ count = 2 }))
    assert.equal("1,2", machines.indexes(choice))
    assert.equal(choice.gpus[1].uuid .. "," .. choice.gpus[2].uuid, choice.visible_devices)
    assert.same(
      { false, true, true },
      { choice.verdicts[1].chosen, choice.verdicts[2].chosen, choice.verdicts[3].chosen }
    )
    assert.matches("^GPU 1 .*chosen by most%-free %(23.6 GiB available%)", tostring(choice.verdicts[2]))
  end)

  it("applies each filter", function()
    local uuid = cudev.snapshot().gpus[1].uuid
    for expected, cases in pairs({
      ["1"] = {
        { min_free = "20G" },
        { min_cc = "sm_89" },
        { max_util = 5 },
        { name = "rtx 4090" },
        { exclude = { 0, "2" } },
      },
      ["0,1"] = {
        { idle = true },
        { gpus = "0-1,7" },
        { where = "temperature < 50 and memory_free > 10*GiB" },
        { name = "geforce" },
      },
      ["0"] = {
        { gpus = uuid:sub(1, 9) },
        { where = "display" },
        { where = function(gpu) return gpu.index == 0 end },
        { where = "name:find('3060')" },
      },
    }) do
      for _, options in ipairs(cases) do
        options.count = "all"
        assert.equal(expected, picked(options))
      end
    end
    assert.equal("2", picked({ where = "processes[1].user == 'u1'", exclude = { cudev.snapshot().gpus[1] } }))
    assert.matches('no "%.%*"', refusal({ name = ".*" }))
  end)

  it("says in people's units what each GPU lacked, and takes all or nothing", function()
    assert.matches(
      "GPU 0 .*11.1 GiB free of 12 GiB, needs 30 GiB.*GPU 2 .*17.8 GiB free, needs 30 GiB",
      refusal({ min_free = "30G" })
    )
    assert.matches(
      "3 GPUs are needed, and only 2 can be had.*in use by python %(pid 7731, u1%)",
      refusal({ count = 3, idle = true })
    )
  end)

  it("has policies that rank as they say", function()
    assert.same({ "1,2,0", "1,0,2", "1,2,0", "0,2,1" }, {
      picked({ count = 3, policy = "most-free" }),
      picked({ count = 3, policy = "least-busy" }),
      picked({ count = 3, policy = "most-multiprocessors" }),
      picked({ count = 3, policy = "pack" }),
    })
    assert.equal("2", picked({ policy = "pack", min_free = "15G" }))
    assert.equal("0", picked({ policy = "measured" })) -- replay has no speeds, so all tie
  end)

  it("runs the example policies", function()
    assert.equal("1", picked({ policy = "scripts/coolest.lua" }))
    assert.equal("1,2", picked({ policy = "scripts/off_display.lua", count = "all" }))
    local _ <close> = helper.with_env({ NEAR = "0000:43:00.0" })
    assert.equal("2", picked({ policy = "scripts/nearest.lua" }))
    assert.matches("answers in %d+ us", cudev.pick({ policy = "scripts/quickest_reply.lua" }).verdicts[1].reason)
  end)

  it("lets a policy filter, score and select; nil scores come last", function()
    local odd = { filter = function(gpu) return gpu.index % 2 == 1, "even" end }
    assert.equal("even", cudev.pick({ policy = odd }).verdicts[1].reason)
    assert.equal(
      "2,0,1",
      picked({ count = 3, policy = { score = function(gpu) return gpu.index == 2 and -math.huge or nil end } })
    )
    local last =
      { select = function(candidates, request, snapshot) return { candidates[#snapshot.gpus - request.count + 1] } end }
    assert.equal("2", picked({ policy = last }))
    assert.matches("selected too few", refusal({ policy = { select = function() return {} end } }))
  end)

  it("reports a policy that misbehaves as bad input, with its file and line", function()
    for source, cause in pairs({
      ["return {\nscore = function() error('boom') end }"] = "p.lua:2: boom",
      ["return {\n\nscore = = }"] = "p.lua:3:",
      ["return 5"] = "must return a table",
      ["return { scroe = print }"] = 'did you mean "score"',
      ["return { needs = { 'temprature' } }"] = 'did you mean "temperature"',
      ["return { score = function() return 'high' end }"] = "must be a number or nil",
      ["return { select = function(c) return { c[1], c[1] } end }"] = "each once",
    }) do
      local _, message, code = cudev.pick({ policy = helper.write(source, "p.lua") })
      assert.equal("BAD_INPUT", code)
      assert.matches(cause, message)
    end
  end)

  it("closes the managers that it or its policy opened, and no others", function()
    local own, opened = cudev.manager(0), {}
    assert(cudev.pick({ verify = true, policy = { score = function(gpu) opened[gpu.index] = cudev.manager(gpu) end } }))
    assert.equal(3, own:array({ 1, 2 }):sum())
    assert.error_matches(function() opened[1]:usage() end, "closed")
  end)

  it("passes over a GPU that fails verification", function()
    helper.use(machines.idle(2, { [0] = { memory_free = 1000 } }))
    local choice = assert(cudev.pick({ verify = true, policy = "pack" }))
    assert.equal("1", machines.indexes(choice))
    assert.matches("failed verification: cannot allocate", choice.verdicts[1].reason)
  end)

  it("raises for a caller's mistake, with the nearest name", function()
    for cause, options in pairs({
      ['unknown option "min_fre" %(did you mean "min_free"'] = { min_fre = 1 },
      ['did you mean "most%-free"'] = { policy = "mostfree" },
      ['did you mean "temperature"'] = { where = "true or temprature < 1" },
      ['"temp" %(did you mean "temperature"'] = { where = "temp < 80" },
      ["compare sm, as in"] = { where = "compute_capability >= 8.6" },
      ["more than 65536 numbers, which is the limit"] = { gpus = "0-70000" },
      ["bad option count"] = { count = 0 },
      ["bad option gpus"] = { gpus = "first" },
      ["must be a list"] = { exclude = { [2] = true } },
      ["leases only"] = { share = "1G" },
    }) do
      assert.error_matches(function() cudev.pick(options) end, cause)
    end
  end)

  it("keeps to every --exclude and --where that is given", function()
    local function left(...)
      return helper.cudev({ "pick", "--machine", "dgx-a100", "-n", "all", "--format", "index", ... }).stdout
    end
    assert.equal("0,5,6\n", left("--exclude", "1-3", "--exclude", "7", "--exclude", "4"))
    assert.equal("2,7\n", left("--where", "index < 3 or index == 7", "--where", "index > 1"))
    assert.equal("2\n", left("--gpus", "0-3", "--gpus", "2"))
  end)

  it("rejects a GPU for an unknown reading only when that is asked for", function()
    helper.use(
      machines.idle(2, { [0] = { utilization = false, compute_capability = false }, [1] = { temperature = 30 } })
    )
    assert.equal("0", picked())
    for _, options in ipairs({
      { max_util = 9 },
      { min_cc = 7 },
      { where = "temperature < 80" },
      { where = function(gpu) return gpu.temperature < 80 end },
    }) do
      assert.matches("unknown", cudev.pick(options).verdicts[1].reason)
    end
  end)

  it("counts 1 GiB in use as a process where none can be seen", function()
    helper.use(machines.idle(3, {
      [0] = { memory_free = 79 * GiB },
      [1] = { processes = false, memory_used = GiB },
      [2] = { memory_used = GiB - 1 },
    }))
    assert.equal("2", picked({ idle = true, count = "all" }))
  end)

  it("offers MIG slices to a request for one GPU, and never their parent", function()
    helper.use("mig-a100")
    local slice = cudev.pick().gpus[1]
    assert.same(
      { "3g.40gb", 0, 80, 42 },
      { slice.name, slice.index, slice.sm, slice.multiprocessors, slice.utilization }
    )
    assert.matches("^MIG%-", cudev.pick({ name = "a100", gpus = 0 }).visible_devices)
    assert.equal("1", picked({ where = "not slice" }))
    assert.matches("only to a request for one", refusal({ count = 2 }))
    helper.use(machines.idle(1, { [0] = { mig = { { name = "1g.10gb" } } } }))
    assert.matches("its UUID is unknown", refusal())
  end)
end)

describe("a where expression", function()
  before_each(function() helper.use("workstation") end)

  for expression, cause in pairs({
    ["os.exit()"] = 'unknown name "os"',
    ["(function() return io end)()"] = 'unknown name "io"',
    ["index <"] = "near <eof>",
    ["(function() while true do end end)()"] = "ran for more than 1 s",
    ["(function() local s = 'x' while true do s = s .. s end end)()"] = "more than 16 MiB",
    ["(function() local t = {} while true do t = { t } end end)()"] = "more than 16 MiB",
    ["(''):rep(1e18)"] = "cannot use rep",
    ["uuid:match('.*.*.*.*.*.*.*.*.*.*.*.*!')"] = "could take too long",
    [("1 + "):rep(2000) .. "1"] = "at most 4096 bytes",
  }) do
    it("is stopped with: " .. cause, function()
      assert.error_matches(function() cudev.pick({ where = expression }) end, cause)
      assert.equal("aa", ("a"):rep(2))
    end)
  end
end)

describe("the visible set", function()
  local function visible(value, more)
    local _ <close> = helper.with_env(require("cudev.util.tables").merge({ CUDA_VISIBLE_DEVICES = value }, more or {}))
    local choice, message = cudev.pick({ count = "all" })
    return choice and machines.indexes(choice) or "", message
  end

  it("ends at the first entry that names no GPU, and is void if one is repeated", function()
    helper.use(machines.idle(8))
    local uuid = machines.uuid
    for value, expected in pairs({
      ["0,1,2,3,-1,5"] = "0,1,2,3",
      ["7, 2"] = "2,7",
      ["8,1"] = "",
      ["1,1"] = "",
      ["GPU-ab0"] = "",
      [uuid(5) .. "," .. uuid(2):sub(1, 8)] = "2,5",
    }) do
      assert.equal(expected, (visible(value)), value)
    end
    assert.matches('outside CUDA_VISIBLE_DEVICES=""', select(2, visible("")))
  end)

  local cases = helper.shared("visible_devices.tsv")
  local with_cases = helper.needing("public-data", cases, it)
  with_cases("is read as the driver was measured to read it", function()
    local uuid = "GPU-44e7aaaa-bbbb-cccc-dddd-eeeeffff0000"
    helper.use(machines.idle(1, { [0] = { uuid = uuid } }))
    local spelt = {
      ["UUID with upper-case hex digits"] = uuid:upper(),
      ["UUID with a lower-case gpu- prefix"] = uuid:lower(),
      ["UUID without its GPU- prefix"] = uuid:sub(5),
    }
    for _, case in ipairs(helper.tsv(cases)) do
      local value = case.value:sub(2, -2)
      assert.equal(case.result == "1" and "0" or "", (visible(spelt[value] or value:gsub("UUID", uuid))), case.value)
    end
  end)

  it("names MIG slices, and sets the ordinals of replayed devices", function()
    helper.use("mig-a100")
    local slice = cudev.snapshot().gpus[1].mig[3].uuid
    assert.equal(
      slice .. "\n",
      helper.cudev({ "pick", "--machine", "mig-a100" }, { env = { CUDA_VISIBLE_DEVICES = slice } }).stdout
    )
    local env = { CUDA_VISIBLE_DEVICES = "2,0", CUDEV_MACHINE = "workstation" }
    assert.equal(
      "2\tNVIDIA RTX A6000\n",
      helper.lua("print(cudev.device_count(), cudev.device(0):name())", { env = env }).stdout
    )
  end)

  it("is Slurm's grant inside a job, even with the variable gone", function()
    helper.use(machines.idle(4))
    assert.equal("2,3", (visible(false, { SLURM_JOB_ID = "1", SLURM_JOB_GPUS = "0,2,3", SLURM_STEP_GPUS = "2,3" })))
    assert.matches("Slurm job, which has no GPU", select(2, visible(false, { SLURM_JOB_ID = "1" })))
  end)

  it("is the job's grant in a batch script or salloc's shell, and empty in a step with no GPU", function()
    helper.use(machines.idle(4))
    local function in_step(id)
      local variables = { SLURM_JOB_ID = "1", SLURM_JOB_GPUS = "0,2", SLURM_STEP_ID = id }
      return visible(false, variables)
    end
    assert.same({ "0,2", "0,2" }, { in_step(false), (in_step("4294967290")) })
    assert.matches("Slurm step, which has no GPU", select(2, in_step("0")))
  end)
end)

describe("configuration", function()
  local function configured(site, user)
    local home = helper.folder()
    helper.run({ "mkdir", "-p", home .. "/.config/cudev" })
    helper.write_to(home .. "/.config/cudev/config.lua", user or "return {}")
    helper.use(machines.idle(8))
    return helper.with_env({ HOME = home, CUDEV_SITE_CONFIG = helper.write(site, "site.lua") })
  end

  it("gives defaults, the user's over the site's, as Windows saves it too", function()
    local _ <close> =
      configured("\239\187\191return {\r\n count = 3,\r\n gpus = '4-7' }\r\n", "return { count = 2, share = '1G' }")
    assert.same({ "4,5", "4" }, { picked(), picked({ count = 1 }) })
  end)

  it("always applies the site's exclude, where and max_held, and names them", function()
    local _ <close> =
      configured("return { exclude = 0, where = 'index ~= 1', max_held = 2 }", "return { max_held = 8 }")
    local choice = cudev.pick({ count = "all", exclude = 2, where = "index < 5" })
    assert.equal("3,4", machines.indexes(choice))
    assert.same(
      { "excluded by the site's exclude", "fails the site's where: index ~= 1" },
      { choice.verdicts[1].reason, choice.verdicts[2].reason }
    )
    assert.matches("the site's max_held of 2", select(2, cudev.acquire({ count = 3, max_held = 9, wait = "forever" })))
  end)

  for source, cause in pairs({
    ["return {\n  min_free = '1G'\n  count = 2 }"] = "site.lua:3:",
    ["return {\n  -- min_free = 1\n  min_free = 'lots' }"] = "site.lua:3: bad option min_free",
    ["return {\n  exlude = 1 }"] = 'site.lua:2: unknown option "exlude"',
    ["exclude = 1"] = "site.lua:1: .* must return a table",
  }) do
    it("that is broken gives " .. cause, function()
      local _ <close> = configured(source)
      local result = helper.cudev({ "pick", "--machine", "dgx-a100" })
      assert.equal(2, result.status)
      assert.matches(cause, result.stderr)
    end)
  end
end)
