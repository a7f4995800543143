local fake = require("spec.support.fake")
local helper = require("spec.support.helper")
local json = require("dkjson")
local tables = require("cudev.util.tables")
local tensor_files = require("spec.support.tensor_files")
local terminal = require("spec.support.terminal")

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

    it("keeps the variance of timestamps across files, shards and --merge", function()
      for dtype, step in pairs({ i64 = 1, f64 = 256 }) do
        local values = {}
        for i = 0, 999 do
          values[i + 1] = 1790000000000000000 + step * i
        end
        local a, b = saved(tables.slice(values, 1, 334), dtype), saved(tables.slice(values, 335, 1000), dtype)
        for _, result in ipairs({
          stats({ "--json", a, b }),
          merged({ stats({ "--json", a }).stdout, stats({ "--json", b }).stdout }),
          merged({ stats({ "--part", "1/2", a, b }).stdout, stats({ "--part", "0/2", a, b }).stdout }),
        }) do
          assert.near(83333.25, json.decode(result.stdout).var / step ^ 2, 1e-9)
        end
      end
    end)

    it("gives the whole's sum where a part's overflows, or wraps beside reals", function()
      local up, down, half = saved({ 1.7e308, 1.7e308 }), saved({ -1.7e308, -1.7e308 }), saved({ 0.5 })
      local wraps = saved({ 1 << 62, 1 << 62, 1 << 62, 1 << 62 }, "i64")
      local function sum(paths) return json.decode(stats({ "--json", paths }).stdout).sum end
      assert.same({ 0, "inf", 0 }, { sum({ up, down }), sum({ up, up }), sum({ wraps, wraps }) })
      assert.same({ 2 ^ 64, 2 ^ 64 }, { sum({ wraps, half }), sum({ half, wraps }) })
    end)

    it("gives the whole's variance where a part's overflows", function()
      local wide, up, down, zeros = saved({ 1e155, -1e155 }), saved({ 1e155 }), saved({ -1e155 }), helper.path("z.npy")
      helper.backends.replay.open():zeros(998):save(zeros)
      local function json_of(path) return stats({ "--json", path }).stdout end
      for _, paths in ipairs({ { wide, zeros }, { zeros, wide }, { up, down, zeros } }) do
        assert.near(2e307, json.decode(stats({ "--json", paths }).stdout).var, 1e294)
        local whole = json.decode(merged(tables.map(paths, json_of)).stdout)
        assert.near(2e307, whole.var, 1e294)
        assert.is_nil(whole.std)
      end
      local pair = merged({ json_of(up), json_of(down) }).stdout
      assert.near(2e307, json.decode(merged({ pair, json_of(zeros) }).stdout).var, 1e294)

      local ends = json.decode(merged({ json_of(saved({ 1.7e308 })), json_of(saved({ -1.7e308 })) }).stdout)
      assert.same({ "inf", 0 }, { ends.var, ends.mean })
      assert.near(1.7e308, ends.std, 1e294)
      local without_std = json_of(wide):gsub(',"std":[^,}]*', "")
      assert.matches('"var":"inf".*"argmax":1}', merged({ without_std, json_of(zeros) }).stdout)
    end)

    it("leaves a tensor that does not fit out of --each, whose list it does not merge", function()
      local path = tensor_files.safetensors({ { "seed", "U64", "[1]", ("\255"):rep(8) }, { "w", "U8", "[1]", "\7" } })
      local result = stats({ "--each", "--json", path })
      assert.same({ "w" }, tables.pluck(json.decode(result.stdout), "name"))
      assert.matches('"seed".*does not fit.*left out', result.stderr)
      assert.matches("as with %-%-each", merged({ result.stdout }).stderr)
    end)

    it("merges what a released cudev wrote with a shard of its own", function()
      local path = helper.write_to(helper.folder() .. "/a.npy", helper.read(saved({ 1, 2, 3, 6 }, "i32")))
      local released = '{"count":2,"nans":0,"infs":0,"sum":3,"mean":1.5,"var":0.25,"min":1,"max":2,'
        .. '"argmin":1,"argmax":2,"shard":{"part":0,"parts":2,"input":"d2a0e12e43fbcbfa"}}'
      assert.equal(
        stats({ "--json", path }).stdout,
        merged({ released, stats({ "--part", "1/2", path }).stdout }).stdout
      )
    end)

    it("gives the same bits with one thread as with all", function()
      local path = helper.path("a.npy")
      helper.backends.replay.open():random(4500000, "f64", 4):save(path)
      local cpu = require("cudev.core").system.allowed_cpus()[1]
      local command = { "taskset", "-c", cpu, helper.command, "stats", "--json", backend.flags, path }
      local alone = helper.run(command, { env = backend.env })
      assert.equal(4500000, json.decode(alone.stdout).count)
      assert.equal(alone.stdout, stats({ "--json", path }).stdout)
    end)

    local function checkpoint()
      return tensor_files.safetensors({
        { "embed.weight", "F32", "[2,2]", string.pack("<ffff", 1, 2, 3, 6) },
        { "layer.bias", "F32", "[3]", string.pack("<fff", 0.5, 0 / 0, 0 / 0) },
        { "\\u001b[0m", "F8_E5M2", "[1]", "\x7c" },
        { "packed", "F4", "[2]", "\0" },
        { "step", "I64", "[]", string.pack("<i8", 123456) },
        { "unused", "BF16", "[0]", "" },
      })
    end

    it("takes the tensors of one type as one array, and asks for --each for several", function()
      local path = tensor_files.safetensors({ { "b", "I8", "[2]", "\1\255" }, { "a", "I8", "[1,2]", "\9\3" } })
      local whole = stats({ "--json", path }).stdout
      assert.equal(stats({ "--json", saved({ 1, -1, 9, 3 }, "i32") }).stdout, whole)
      local shards =
        { stats({ "--part", "0/3", path }), stats({ "--part", "1/3", path }), stats({ "--part", "2/3", path }) }
      assert_close(json.decode(whole), json.decode(merged(tables.pluck(shards, "stdout")).stdout))
      local mixed = stats({ path, saved({ 1 }) })
      assert.equal(2, mixed.status)
      assert.matches("several types (f64, i8); give --each", mixed.stderr, 1, true)
      assert.equal(0, stats({ saved({ 1 }), saved({ 1 }, "u8") }).status)
    end)

    it("prints a row for each tensor, and marks NaN and infinity", function()
      local result = stats({ "--each", checkpoint() })
      assert.equal(
        [[
  name          type     shape   nans  infs     min     max       mean  var
  embed.weight  f32      2x2        .     .       1       6          3  3.5
! layer.bias    f32      3          2     .     0.5     0.5        0.5    0
! ?[0m          f8_e5m2  1          .     1     inf     inf        inf    -
  step          i64      scalar     .     .  123456  123456  1.235e+05    0
  unused        bf16     0          .     .       -       -          -    -
NaN or infinity in 2 of 5, first in layer.bias
]],
        result.stdout
      )
      assert.matches('tensor "packed": its type is F4, .* left out', result.stderr)
    end)

    it("gives each object its name, and its file's where two have that name", function()
      local file, other = saved({ 4, 5 }), tensor_files.safetensors({ { "step", "U8", "[1]", "\7" } })
      local rows = json.decode(stats({ "--each", "--json", file, checkpoint(), other }).stdout)
      assert.same(tables.merge(json.decode(stats({ "--json", file }).stdout), { name = file }), rows[1])
      assert.same({ "layer.bias", 2, 1 }, { rows[3].name, rows[3].nans, rows[3].argmax })
      assert.same({ 7, other .. ":step", 7 }, { #rows, rows[7].name, rows[7].sum })
      assert.equal("[]\n", stats({ "--each", "--json", tensor_files.safetensors({}) }).stdout)
    end)

    it("reads every array of a file that was saved to several times", function()
      local first, second = helper.read(saved({ 1, 2, 3 }, "u8")), helper.read(saved({ 0 / 0, 0 / 0 }))
      local path = helper.write(first .. second .. helper.read(saved({})) .. helper.read(saved({ 9 }, "f32")))
      local whole = json.decode(stats({ "--json", path }).stdout)
      assert.same({ 4, 2, 15, 6 }, { whole.count, whole.nans, whole.sum, whole.argmax })
      assert_close(
        whole,
        json.decode(merged({
          stats({ "--part", "0/2", path }).stdout,
          stats({ "--part", "1/2", path }).stdout,
        }).stdout)
      )
      assert.matches("in 1 of 4, first in " .. path .. ":2\n", stats({ "--each", path }).stdout, 1, true)
      assert.same({ 1, 2, 3 }, helper.backends.replay.open():load(path):table())

      for _, length in ipairs({ 3, 40, #second - 1 }) do
        local cut = stats({ helper.write(first .. second:sub(1, length)) })
        assert.equal(2, cut.status)
        assert.matches(": array 2: it is truncated", cut.stderr)
      end
      local padded = stats({ "--json", helper.write(first .. "notes") })
      assert.equal(6, json.decode(padded.stdout).sum)
      assert.matches("what follows array 1 (5 bytes) is no array, so it is left out", padded.stderr, 1, true)
    end)

    local SHARDS = { "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors" }

    local function sharded(weight_map)
      local folder = helper.folder()
      for i, tensor in ipairs({ { "a", "U8", "[2]", "\1\2" }, { "b", "U8", "[1]", "\9" } }) do
        helper.write_to(folder .. "/" .. SHARDS[i], helper.read(tensor_files.safetensors({ tensor })))
      end
      helper.write_to(folder .. "/config.json", "{}")
      if weight_map then
        helper.write_to(folder .. "/model.safetensors.index.json", json.encode({ weight_map = weight_map }))
      end
      return folder
    end

    it("reads a sharded checkpoint by its folder or its index", function()
      local folder, bare = sharded({ a = SHARDS[1], b = SHARDS[2] }), sharded()
      local expected = stats({ "--json", folder .. "/" .. SHARDS[1], folder .. "/" .. SHARDS[2] }).stdout
      assert.equal(12, json.decode(expected).sum)
      helper.write_to(folder .. "/consolidated.safetensors", helper.read(folder .. "/" .. SHARDS[1]))
      for _, path in ipairs({ folder, folder .. "/", folder .. "/model.safetensors.index.json", bare }) do
        assert.equal(expected, stats({ "--json", path }).stdout, path)
      end
      assert.same({ "a", "b" }, tables.pluck(json.decode(stats({ "--each", "--json", folder }).stdout), "name"))
    end)

    it("refuses a checkpoint that is not whole, or not one", function()
      local incomplete, twice = sharded(), sharded({ a = SHARDS[1] })
      os.remove(incomplete .. "/" .. SHARDS[1])
      helper.write_to(twice .. "/model.safetensors.index.fp16.json", "{}")
      for cause, path in pairs({
        ["names a shard: .*/gone.safetensors: No such file"] = sharded({ a = SHARDS[1], b = "gone.safetensors" }),
        ['it has no tensor "b", though .*index.json says so'] = sharded({ a = SHARDS[1], b = SHARDS[1] }),
        ['gives no file name for "a"'] = sharded({ a = 1 }),
        ["it has only 1 of the shards"] = incomplete,
        ["several indexes, so name one"] = twice,
        ["it has no weight_map"] = twice .. "/config.json",
        ["it has no .safetensors or .npy file"] = helper.folder(),
        ["missing: No such file"] = twice .. "/missing",
      }) do
        local result = stats({ path })
        assert.same({ 2, "" }, { result.status, result.stdout })
        assert.matches(cause, result.stderr)
      end
    end)

    local it_with_terminal =
      helper.needing("plain-build", not helper.sanitized, helper.needing("tmux", terminal.is_available(), it))

    it_with_terminal("shows its progress on a terminal, and ends at Ctrl-C or when the file shrinks", function()
      local path = tensor_files.sparse_npy(1 << 40)
      local command = tables.joined(tables.joined(helper.command, { "stats", path }), backend.flags)
      local interrupted <close> = terminal.open(command, backend.env)
      interrupted:await("reading: %d+%%")
      interrupted:keys("C-c")
      interrupted:await("ended 130")
      assert.is_nil(interrupted:screen():find("reading"))

      local cut_short <close> = terminal.open(command, backend.env)
      cut_short:await("reading: %d+%%")
      helper.run({ "truncate", "-s", "1M", path })
      cut_short:await("ended 2")
      assert.matches("it became shorter while it was read", cut_short:screen("-J"))
    end)

    it("stays within 512 MiB for a larger file", function()
      local path = tensor_files.sparse_npy(800000000)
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
        gzip = { helper.write(helper.run({ "gzip", "-c", path }).stdout) },
        ["it is Matrix Market"] = { helper.write("%%MatrixMarket matrix array real general\n1 1\n1\n") },
        ["F4, which cudev does not read; %-%-each"] = { checkpoint() },
        ["can not be used together"] = { "--each", "--part", "0/2", path },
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
