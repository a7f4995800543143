-- The functions, methods and fields that a released cudev offers. Names may be added here, and never removed.

local cudev = require("cudev")
local helper = require("spec.support.helper")
local tables = require("cudev.util.tables")

local sorted = helper.sorted_words

local MODULE = [[acquire arch_traits backend collect device device_count devices driver_version has interface jobs
  machines manager max_multiprocessor_device maximum merge_stats minimum now pci pick policies properties
  replay runtime_version shutdown snapshot status submit version where]]

local OF_EXPRESSIONS = [[abs argmax argmin astype bytes ceil cos count_nonzero dot eq exp floor ge gt isfinite isnan le
  live log lt max mean min ne norm sin sqrt stats std sum table tanh var ]]

local METHODS = {
  Device = "arch_traits attr attrs equals get get_name get_peers has_peer_access_to memory name pci peers uuid",
  PciLocation = "matches",
  Manager = [[array close collect csr cublas cusparse enable_peer_access from_dlpack kernel load load_matrix random
    return_buffer scratch set_limit stream sync time usage wrap zeros]],
  Array = OF_EXPRESSIONS .. "axpy close copy fill matmul mul pointer reshape save scale slice to to_dlpack",
  Expression = OF_EXPRESSIONS,
  Pending = "ready wait",
  Matrix = "close diagonal spmv",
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

  it("has every policy and field", function()
    assert.same(sorted("least-busy measured most-free most-multiprocessors pack topology"), cudev.policies())
    local m = helper.backends.replay.open()
    local lease <close> = assert(cudev.acquire({ share = "1G" }))
    assert.same(sorted("gpus id share verdicts visible_devices"), tables.keys(lease))
    assert.same(sorted("chosen index name reason uuid"), tables.keys(lease.verdicts[1]))
    assert.same(sorted("argmax argmin count infs max mean min nans sum var"), tables.keys(m:zeros(1):stats()))
    m:set_limit("1G")
    assert.same(sorted("cached driver_allocations limit live peak"), tables.keys(m:usage()))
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
