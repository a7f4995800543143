local helper = require("spec.support.helper")
local pause_room = require("cudev.lease.pause_room")
local tables = require("cudev.util.tables")

local GIB = 1 << 30

local V2 = "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw\n"
local V1 = "31 24 0:27 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n"
  .. "32 24 0:28 /docker/a /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"

---The GiB of room for process 7, on a host of 100 GiB with 60 available. A number in a file is in GiB.
local function room(tree)
  local root = helper.folder()
  local meminfo = ("MemTotal:  %d kB\nMemFree:  1 kB\nMemAvailable:  %d kB\n"):format(100 << 20, 60 << 20)
  for name, contents in pairs(tables.merge({ ["proc/meminfo"] = meminfo }, tree)) do
    helper.run({ "mkdir", "-p", (root .. "/" .. name):match("^(.*)/") })
    helper.write_to(root .. "/" .. name, math.type(contents) and contents * GIB .. "\n" or contents)
  end
  return pause_room.of(7, root) / GIB
end

describe("the host's room for a paused job", function()
  it("leaves a tenth of the host's memory", function() assert.equal(50, room({})) end)

  it("is none on a host that is short of memory, or that does not say", function()
    assert.equal(0, room({ ["proc/meminfo"] = "MemTotal: 1000 kB\nMemAvailable: 99 kB\n" }))
    assert.equal(0, room({ ["proc/meminfo"] = "" }))
  end)

  it("leaves a tenth of the tightest group above the process, whose cache of files is free", function()
    local tree = {
      ["proc/self/mountinfo"] = V2,
      ["proc/7/cgroup"] = "0::/users/job\n",
      ["sys/fs/cgroup/users/job/memory.max"] = "max\n",
      ["sys/fs/cgroup/users/job/memory.current"] = 5,
      ["sys/fs/cgroup/users/memory.max"] = 40,
      ["sys/fs/cgroup/users/memory.current"] = 20,
      ["sys/fs/cgroup/users/memory.stat"] = ("anon 1\ninactive_file %d\n"):format(4 * GIB),
    }
    assert.equal(20, room(tree))
    assert.equal(4, room(tables.merge(tree, { ["sys/fs/cgroup/users/job/memory.high"] = 10 })))
  end)

  it("does so with the first version of groups, in a container that sees only its own", function()
    local tree = {
      ["proc/self/mountinfo"] = V1,
      ["proc/7/cgroup"] = "5:cpu:/other\n4:memory:/docker/a/job\n0::/\n",
      ["sys/fs/cgroup/memory/job/memory.limit_in_bytes"] = "9223372036854771712\n",
      ["sys/fs/cgroup/memory/memory.limit_in_bytes"] = 20,
      ["sys/fs/cgroup/memory/memory.usage_in_bytes"] = 8,
      ["sys/fs/cgroup/memory/memory.stat"] = ("inactive_file 0\ntotal_inactive_file %d\n"):format(GIB),
    }
    assert.equal(11, room(tree))
  end)

  it("is less than this machine's memory", function()
    local total = tonumber(helper.read("/proc/meminfo"):match("MemTotal: +(%d+)")) * 1024
    assert.is_true(pause_room.of() > 0 and pause_room.of() <= total * 0.9)
  end)
end)
