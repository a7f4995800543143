local fake = require("spec.support.fake")
local helper = require("spec.support.helper")
local json = require("dkjson")
local tables = require("cudev.util.tables")

local function assert_close(expected, actual)
  for key, value in pairs(expected) do
    if key == "sum" or key == "mean" or key == "var" then
      assert.near(value, actual[key], 1e-6 * math.abs(value), key)
    else
      assert.equal(value, actual[key], key)
    end
  end
end

local function merged(texts)
  return helper.cudev({ "stats", "--merge", "--json", tables.map(texts, helper.write) }, fake.no_driver():options())
end

for _, backend in ipairs(helper.backends) do
  describe("cudev stats on the " .. backend.name .. " backend", function()
    local it = helper.needing("gpu", backend.available)

    local function stats(args, env)
      return helper.cudev({ "stats", backend.flags, args }, { env = tables.merge(backend.env, env or {}) })
    end

    local function saved(values, dtype)
      local path = helper.path("a.npy")
      helper.backends.replay.open():array(values, dtype):save(path)
      return path
    end

    it("takes files as one array, through several buffers", function()
      local a = helper.backends.replay.open():random(5000000, "f64", 3)
      a[4999000], a[4999001], a[17] = -5, -5, 0 / 0
      local paths = { helper.path("a.npy"), helper.path("empty.npy"), helper.path("b.npy") }
      a:slice(1, 4500001):save(paths[1])
      a:slice(1, 0):save(paths[2])
      a:slice(4500002):save(paths[3])
      assert_close(a:stats(), json.decode(stats({ "--json", paths }).stdout))
    end)

    it("keeps every digit, and spells what JSON cannot", function()
      assert.matches('"max":9007199254740993,', stats({ "--json", saved({ 1, (1 << 53) + 1 }, "i64") }).stdout)
      local text = stats({ "--json", saved({ 0.1 + 0.2, math.huge, 0 / 0 }) }).stdout
      assert.equal(
        '{"count":2,"nans":1,"infs":1,"sum":"inf","mean":"inf","var":"nan",'
          .. '"min":0.30000000000000004,"max":"inf","argmin":1,"argmax":2}\n',
        text
      )
      assert.equal(text, merged({ text }).stdout)
      assert.matches("^count  0\n.*\nmean   nan\n.*argmax none\n$", stats({ saved({}) }).stdout)
    end)

    it("gives row-major positions for a Fortran-order file with ties", function()
      local columns = helper.read(saved({ { 5, 0 }, { 0, 9 }, { 9, 5 } }, "u8"))
      local path = helper.write((columns:gsub("False, 'shape': %(3, 2%)", "True , 'shape': (2, 3)")))
      local result = json.decode(stats({ "--json", path }).stdout)
      assert.same({ 2, 3 }, { result.argmin, result.argmax })
    end)

    it("joins shards in any order into the whole, and refuses a wrong set", function()
      local paths = { saved({ 3, 1, 4, 1, 5 }, "f32"), saved({ 9, 2, 9, 1, 0 / 0, 8 }, "f32") }
      local first, second = stats({ "--part", "0/3", paths }).stdout, stats({ "--part", "1/3", paths }).stdout
      local third = stats({ "--shard", paths }, { SLURM_PROCID = "2", SLURM_NTASKS = "3" }).stdout
      assert_close(
        json.decode(stats({ "--json", paths }).stdout),
        json.decode(merged({ third .. first, second }).stdout)
      )
      for cause, texts in pairs({
        ["shard 1/3 is missing"] = { first, third },
        ["shard 0/3 is repeated"] = { first, second, third, first },
        ["not shards of one run"] = { first, second, stats({ "--part", "2/3", paths[1] }).stdout },
        ["not JSON"] = { first, second, third:sub(1, 50) },
        ["not JSON: "] = { ("["):rep(100000) },
        ["its count is missing"] = { "{}" },
      }) do
        local result = merged(texts)
        assert.same({ 2, "" }, { result.status, result.stdout })
        assert.matches(cause, result.stderr)
      end
    end)

    it("joins plain results in the order given", function()
      local a, b = saved({ 1, 2, 3 }, "i32"), saved({ 0, 7 }, "i32")
      assert_close(
        json.decode(stats({ "--json", a, b }).stdout),
        json.decode(merged({ stats({ "--json", a }).stdout, stats({ "--json", b }).stdout }).stdout)
      )
    end)

    it("stays within 512 MiB for a larger file", function()
      local header = helper.read(saved({}, "f64")):gsub("%(0,%), }" .. (" "):rep(8), "(100000000,), }")
      local path = helper.write(header)
      helper.run({ "truncate", "-s", #header + 800000000, path })
      -- A child starts with its parent's peak, so a small process stands between.
      local code = [[local native = require("support.native")
        local output = table.remove(arg)
        print(select(2, native.wait(native.spawn(arg, nil, "/dev/null", output, "/dev/null"), true)))]]
      local output = helper.path()
      local command = { "lua5.4", helper.write(code), helper.command, "stats", "--json", backend.flags, path, output }
      local peak = helper.run(command, { env = backend.env }).stdout
      assert.equal(100000000, json.decode(helper.read(output)).count)
      assert.is_true(tonumber(peak) < 512 << 20, peak)
    end)

    it("gives exit 2 for a bad file or shard", function()
      local path = saved({ 1, 2 })
      for cause, args in pairs({
        truncated = { path, helper.write(helper.read(path):sub(1, -2)) },
        SLURM_PROCID = { "--shard", path },
        ["I/N"] = { "--part", "3/3", path },
      }) do
        local result = stats(args)
        assert.equal(2, result.status)
        assert.matches(cause, result.stderr)
      end
    end)
  end)
end
