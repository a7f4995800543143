local cudev = require("cudev")
local helper = require("spec.support.helper")
local machines = require("spec.support.machines")
local tables = require("cudev.util.tables")

local MINIMAL = '{ "format": 1,\n"gpus": [ { "uuid": "GPU-1", "name": "a" } ] }\n'

local function load(text)
  cudev.shutdown()
  return cudev.replay(helper.write(text, "m.json"))
end

describe("a machine file", function()
  it("that is bundled says that it is made up, and can be picked from", function()
    assert.same(
      { "desktop", "dgx-a100", "dgx1-v100", "gb10", "mig-a100", "mps-a100", "pcie-8", "workstation" },
      cudev.machines()
    )
    for _, name in ipairs(cudev.machines()) do
      helper.use(name)
      assert.matches("^Made up", cudev.snapshot().description)
      assert.matches(
        "verified",
        tostring(tables.filter(cudev.pick({ verify = true }).verdicts, function(v) return v.chosen end)[1])
      )
    end
  end)

  it("needs only a format, UUIDs and names, and ignores null and unknown keys", function()
    assert(load('{"format":1,"later":[1],"host":null,"gpus":[{"uuid":"GPU-1","name":"a","power":null,"x":{}}]}'))
    assert.same({ format = 1, gpus = { { index = 0, uuid = "GPU-1", name = "a" } } }, cudev.snapshot())
    assert.equal("GPU-1", cudev.pick().visible_devices)
  end)

  it("reads the same with a byte-order mark, CRLF, a comment, a comma too many or no last line end", function()
    for _, text in ipairs({
      "\239\187\191" .. MINIMAL,
      MINIMAL:gsub("\n", "\r\n"),
      "// mine\n" .. MINIMAL,
      MINIMAL:gsub('"a"', '"a",'),
      MINIMAL:sub(1, -2),
    }) do
      assert(load(text))
      assert.equal("a", cudev.snapshot().gpus[1].name)
    end
  end)

  it("of format 1 opens whole", function()
    local frozen = require("dkjson").decode(helper.read("spec/frozen/machine-1.json"))
    local result = helper.cudev({ "snapshot", "--machine", "spec/frozen/machine-1.json" })
    assert.matches('"ecc_enabled".*"l2_cache_size".*"numa_config"', result.stdout)
    assert.same(frozen, (require("dkjson").decode(result.stdout)))
  end)

  it("gives each caller a snapshot of its own", function()
    helper.use("dgx-a100")
    cudev.snapshot().gpus[1].name = "changed"
    assert.same({ "NVIDIA A100-SXM4-80GB", 80 }, { cudev.snapshot().gpus[1].name, cudev.snapshot().gpus[1].sm })
  end)

  for text, cause in pairs({
    [MINIMAL:sub(1, 30)] = "not JSON.*line 2",
    [""] = "not JSON",
    [MINIMAL .. MINIMAL] = "2 JSON values",
    [MINIMAL:gsub(".", "%0\0")] = "UTF%-16",
    [("["):rep(300000)] = "not JSON",
    [MINIMAL:gsub('"a"', '"a" "uuid": "GPU-2", "name": "b"')] = 'an object has "uuid" twice',
    [MINIMAL:gsub('"a"', '"a", "power": 61,5')] = "5 has no key .*comma in a number",
    [MINIMAL:gsub('"a"', '"a", "power" 61')] = "power has no key .*colon missing",
    [MINIMAL:gsub('"a"', '"a", "cpus": "0-70000"')] = "at most 65536 numbers",
    ["[1]"] = "must be an object",
    ['{"format":2,"gpus":[]}'] = "format is 2, which needs a newer cudev",
    ['{"gpus":[]}'] = "format is missing",
    ['{"format":1,"gpus":{}}'] = "gpus must be a list",
    [MINIMAL:gsub('"name": "a"', '"name": "a", "memory_free": "20G"')] = "gpus%[1%].memory_free must be "
      .. 'a whole number of bytes, not "20G"',
    [MINIMAL:gsub(', "name": "a"', "")] = "gpus%[1%].name is missing",
    [MINIMAL:gsub("GPU%-1", "GPU-1,2")] = "no space or comma",
    [MINIMAL:gsub("%[(.*)%]", "[%1,%1]")] = "gpus%[2%].uuid is repeated",
    [MINIMAL:gsub("%] }", '], "links": [["X","NV1"]] }')] = "links%[1%] has 2 cells for 1 GPUs",
    [MINIMAL:gsub('"a"', '"a", "attrs": {"warp_size": "wide"}')] = "attrs.warp_size cannot be wide",
    [require("dkjson").encode(machines.idle(1025))] = "the limit is 1024",
    [(" "):rep((16 << 20) + 1)] = "larger than 16 MiB",
  }) do
    it("is refused with: " .. cause, function()
      local ok, message, code = load(text)
      assert.same({ nil, "BAD_INPUT" }, { ok, code })
      assert.matches("m.json: .*" .. cause, message)
    end)
  end

  it("that is missing or misspelt is named", function()
    assert.matches('did you mean "dgx%-a100"', select(2, cudev.replay("dgx-a10")))
    assert.equal("IO", select(3, cudev.replay("/no/such.json")))
    assert.equal(2, helper.cudev({ "list", "--machine", "/dev/zero" }).status)
  end)

  it("is chosen by CUDEV_MACHINE, and a broken one never falls back to the real machine", function()
    assert.equal(
      "replay\t3\n",
      helper.lua("print(cudev.backend(), cudev.device_count())", { env = { CUDEV_MACHINE = "workstation" } }).stdout
    )
    assert.matches("CUDEV_MACHINE: unknown machine", helper.lua("", { env = { CUDEV_MACHINE = "nope" } }).stderr)
    assert.equal("cuda\n", helper.lua("print(cudev.backend())").stdout)
  end)
end)
