-- Everything that a released cudev offers. Names may be added here, and never removed.

local cudev = require("cudev")
local fake = require("spec.support.fake")
local helper = require("spec.support.helper")
local tables = require("cudev.tables")

local function sorted(text)
  local words = {}
  for word in text:gmatch("%S+") do
    words[word] = true
  end
  return tables.keys(words)
end

local MODULE = [[acquire arch_traits backend collect device device_count devices driver_version has interface machines
  manager max_multiprocessor_device merge_stats pci pick policies properties replay runtime_version shutdown snapshot
  version]]

local METHODS = {
  Device = "arch_traits attr attrs equals get get_name get_peers has_peer_access_to memory name pci peers uuid",
  PciLocation = "matches",
  Manager = [[array close collect csr cublas cusparse enable_peer_access from_dlpack load load_matrix random
    return_buffer scratch set_limit stream sync usage wrap zeros]],
  Array = [[argmax argmin axpy bytes close copy count_nonzero dot fill max mean min mul norm pointer reshape save scale
    slice stats std sum table to to_dlpack var]],
  Matrix = "close diagonal spmv",
}

local OPTIONS =
  "count exclude gpus idle idle_for max_held max_util min_cc min_free name note policy share timeout verify wait where"
local CHOOSING = [[-n --count --min-free --max-util --min-cc --name --gpus --exclude --idle --idle-for --where --policy
  --verify --wait --format --explain ]]
local LEASING = CHOOSING .. "--share --max-held --note "

local FLAGS = {
  pick = CHOOSING .. "--dry-run",
  run = LEASING,
  reserve = LEASING .. "--for",
  release = "",
  list = "--topo --json",
  check = "--expect --force --json",
  stats = "--json --merge --shard --part",
  snapshot = "",
  import = "",
  gres = "--node --device-dir",
  bind = "--dry-run",
  repl = "",
}

describe("the public surface", function()
  it("has every function and method, each with help", function()
    local help = require("cudev.cli.repl.help").text
    assert.same(sorted(MODULE), tables.keys(cudev))
    for name, member in pairs(cudev) do
      assert.matches("^cudev%.", help(name == "pci" and member.parse or "cudev." .. name))
    end
    for kind, names in pairs(METHODS) do
      local methods = debug.getregistry()["cudev." .. kind].methods
      assert.same(sorted(names), tables.keys(methods))
      for name, method in pairs(methods) do
        assert.matches(":" .. name, help(method))
      end
    end
  end)

  it("has every option, policy and field", function()
    assert.same(sorted(OPTIONS), tables.keys(require("cudev.pick.request").READERS))
    assert.same(sorted("least-busy measured most-free most-multiprocessors pack topology"), cudev.policies())
    local m = helper.backends.replay.open()
    local lease <close> = assert(cudev.acquire({ share = "1G" }))
    assert.same(sorted("gpus id share verdicts visible_devices"), tables.keys(lease))
    assert.same(sorted("chosen index name reason uuid"), tables.keys(lease.verdicts[1]))
    assert.same(sorted("argmax argmin count infs max mean min nans sum var"), tables.keys(m:zeros(1):stats()))
    m:set_limit("1G")
    assert.same(sorted("cached driver_allocations limit live peak"), tables.keys(m:usage()))
  end)

  it("has every command and flag", function()
    local found, expected = {}, {}
    for _, command in ipairs(require("cudev.cli.parser").build()._commands) do
      local names = tables.map(command._options, function(option) return table.concat(option._aliases, " ") end)
      found[command._name] = sorted(table.concat(names, " "))
    end
    for name, flags in pairs(FLAGS) do
      expected[name] = sorted(flags .. " -h --help --machine --timeout")
    end
    assert.same(expected, found)
  end)

  it("has every exit code", function()
    local driver = fake.driver(1)
    for status, args in pairs({
      [0] = { "pick" },
      [1] = { "pick", "-n2" },
      [2] = { "pick", "-n0" },
      [125] = { "run", "-n2", "true" },
      [126] = { "run", "/" },
      [127] = { "run", "/no/such-program" },
    }) do
      assert.equal(status, driver:cudev(args).status)
    end
    assert.equal(3, fake.no_driver():cudev({ "pick" }).status)
  end)

  it("has every function of cudev.h", function()
    local declared = ""
    for name in helper.read("src/cudev.h"):gmatch("\n%a[%w_ ]*[ *]([%w_]+)%(") do
      declared = declared .. " " .. name
    end
    assert.same(
      sorted(
        [[luaopen_cudev cudev_check_manager cudev_check_array cudev_push_array cudev_push_scratch
      cudev_push_return_buffer cudev_manager_ordinal cudev_manager_stream cudev_manager_cublas cudev_manager_cusparse]]
      ),
      sorted(declared)
    )
  end)
end)
