-- What one process is charged, on the fake driver. The cap is 1024 MiB, a context takes 256, and a refusal is 2.

local capped = require("spec.cap.capped")

local function check(script, options) return capped.check(capped.account(1024), script, options) end

local KINDS = "plain pitched managed array array_3d mipmapped handle mapping async async_ptsz pool pool_ptsz"

for _, how in ipairs({ "plt", "no-plt", "dlsym", "lookup", "lookup_v2" }) do
  describe("a cap, on a program that finds the driver by " .. how, function()
    local options = { how = how }

    it("is the GPU's size", function() check("retain 0, size 0 = 1024, total = 1024, used = 256", options) end)

    for kind in KINDS:gmatch("%S+") do
      it("counts, refuses and refunds " .. kind .. " memory", function()
        local script = "retain 0, take K 1280 = 2, take K 640, used = 896, take K 320 = 2, peak = 896, give_all, "
          .. "used = 256, take plain 768"
        check(script:gsub("K", kind), options)
      end)
    end

    for _, kind in ipairs({ "graph", "graph_ptsz", "graph_uploaded" }) do
      it("counts a " .. kind .. " when it takes its memory", function()
        local script = "retain 0, take K 800 = 2, peak = 256, take K 512, used = 768, take K 512, used = 768, "
          .. "give_all, used = 256"
        check(script:gsub("K", kind), options)
      end)
    end

    it("replaces every call that it knows, and of the others refuses only those that take memory", function()
      local result = check("unhooked, future free = 99001, future alloc = 801, future alloc = 801", options)
      assert.matches("^cudev: GPU memory is refused: the cap cannot count a call[^\n]*\n$", result.stderr)
    end)
  end)
end

describe("a cap", function()
  it(
    "is what the client would show to be lacking",
    function() capped.check(nil, "retain 0, total = 16384, take plain 4096, unhooked = 61, future alloc = 99000") end
  )

  it(
    "works on a driver with the older kind of hash table",
    function() check("unhooked, retain 0, take plain 800 = 2", { hash = "sysv" }) end
  )

  it("refuses CUDA, and says why, on a driver that is too old to be counted", function()
    for _, how in ipairs({ "dlsym", "lookup_v2" }) do
      assert.matches(
        "needs the driver of CUDA 11.4",
        check("init = 801, create v2 = 801", { hash = "old", how = how }).stderr
      )
    end
  end)

  it("grants up to the last byte", function() check("retain 0, fill plain 2 = 768, used = 1024, take small 1 = 2") end)

  it(
    "charges what an allocation takes of the driver's pages",
    function() check("retain 0, take plain 3, used = 260, take small 700, take small 700, used = 262") end
  )

  it("refuses sizes that would overflow", function()
    for kind in ("plain pitched handle async"):gmatch("%S+") do
      check(("retain 0, take %s 17592186044415 = 2, used = 256"):format(kind))
    end
  end)

  it("refunds what the driver refuses, and shows no more than the GPU has", function()
    local path = capped.account(20000)
    capped.check(path, "retain 0, total = 16384, take plain 17000 = 2, take async 17000 = 2, take plain 16000")
  end)

  it(
    "leaves the driver's own errors as they are",
    function() check("take plain 1 = 3, init, take plain 1 = 201, take async 1 = 201, retain 0, take plain 0 = 1") end
  )

  it(
    "estimates an array where the driver cannot tell its size",
    function()
      check("retain 0, take array 512, used = 768, take array 512 = 2", { env = { FAKE_NO_DEFERRED_MAPPING = "1" } })
    end
  )

  it(
    "holds after the program has cleared its environment",
    function() check("clearenv, retain 0, take plain 800 = 2") end
  )
end)

describe("a cap on contexts", function()
  it("charges a primary context once, and refunds it and its memory with the last release", function()
    for _, version in ipairs({ "v1", "v2" }) do
      local script = "retain 0, retain 0, take plain 300, take array 200, release V, used = 756, release V, "
        .. "retain 0, used = 256, take plain 700, reset V, retain 0, used = 256"
      check((script:gsub("V", version)))
    end
  end)

  it("charges each context that is created, and refuses one that does not fit", function()
    check("init, create v2, create v3, create v4, take plain 100, used = 868, create v4 = 2, retain 0 = 2")
    check("init, create v4, take plain 700, destroy, retain 0, used = 256")
    check("init, create v1, take plain 700, used = 956, destroy v1, retain 0, used = 256")
  end)

  it("charges larger stacks and a larger heap, until they shrink or the context ends", function()
    check(
      "retain 0, limit stack 8 = 2, limit stack 5, used = 768, limit stack 7, limit stack 2, used = 384, peak = 1024"
    )
    check("retain 0, limit heap 800 = 2, limit heap 520, limit stack 2, used = 896, release v2, retain 0, used = 256")
    check("retain 0, limit stack 17592186044415 = 2, limit heap 1, used = 256")
  end)

  it("charges the primary context that a green one retains, and that one's pool", function()
    for _, hash in ipairs({ "gnu", "sysv" }) do
      check(
        "init, create green, take async 512, used = 768, give_all, destroy green, create v2, used = 256",
        { hash = hash }
      )
    end
  end)

  it(
    "keeps counting a handle, which outlives its context",
    function() check("retain 0, take handle 512, release v2, retain 0, used = 768") end
  )
end)

describe("a cap on handles", function()
  it(
    "passes host memory through, with no context current",
    function() check("init, take host_handle 4096, give, take handle 1026 = 2, take handle 1024") end
  )

  it(
    "counts memory that a handle retained from inside a mapping still holds",
    function() check("retain 0, take mapping 512, take retained_handle 100, give, used = 768, give, used = 256") end
  )
end)

describe("a cap on pools", function()
  it("counts what a pool keeps until the pool gives it back", function()
    check("retain 0, take async 512, give, used = 768, sync, used = 256")
    check("retain 0, take pool 512, give, sync, used = 768, destroy_pool, used = 256")
  end)

  it(
    "counts a pool that was destroyed until its last pointer is freed",
    function() check("retain 0, take pool 256, take pool 256, destroy_pool, give, used = 768, give, used = 256") end
  )

  for kind in ("managed current_managed created_managed managed_anywhere created_managed_anywhere"):gmatch("%S+") do
    it("counts a " .. kind .. " pool", function()
      local script =
        "retain 0, take K 1280 = 2, take K 640, used = 896, take K 320 = 2, peak = 896, give_all, used = 256"
      check((script:gsub("K", kind .. "_pool")))
    end)
  end

  it("passes the host's pools through", function()
    check("retain 0, take host_pool 4096, used = 256")
    check("retain 0, take created_host_pool 4096, used = 256")
  end)

  it("refuses a pool whose size the driver does not give, and says why", function()
    local script = "retain 0, take managed_pool 512 = 801, take managed_pool 1 = 801, take plain 768, peak = 1024"
    for _, env in ipairs({ { FAKE_MANAGED_IS_EMPTY = "1" }, { FAKE_FAIL = "cuMemPoolGetAttribute" } }) do
      assert.matches("^cudev: a pool's memory is refused[^\n]*\n$", check(script, { env = env }).stderr)
    end
  end)

  it("goes on refusing a pool that has outgrown the cap and cannot be trimmed", function()
    local script = "retain 0, keep, take plain 760, take async 1 = 2, take async 1 = 2, give, take async 1"
    check(script, { env = { FAKE_FAIL = "cuMemPoolTrimTo" } })
  end)

  it(
    "does not charge again for what a pool has kept",
    function() check("retain 0, keep, take async 700, give, sync, take async 760, peak = 1024") end
  )

  it(
    "makes a pool give way to another kind of memory",
    function() check("retain 0, keep, take async 700, give, take plain 700, give, take graph 700, take pool 700") end
  )

  it(
    "undoes a small request that made a pool outgrow the cap",
    function() check("retain 0, take plain 700, fill async 1 = 64, used = 1020") end
  )

  it("refuses a graph whose allocations fit only one by one, also where that shows only at its upload", function()
    local script = "retain 0, take graph_of_two 1024 = 2, used = 256, take graph_of_two 768, used = 1024"
    check(script)
    check(script, { env = { FAKE_ONE_ADDRESS = "1" } })
  end)

  it("takes either kind of free for either kind of pointer, and an unknown pointer", function()
    check("retain 0, take async 512, give plain, sync, used = 256, take plain 512, give async, used = 256")
    check("retain 0, take plain 512, free_unknown = 1, used = 768")
  end)
end)

describe("a cap on several GPUs", function()
  local function account() return capped.account(1024, { capped.uuids[1], capped.uuids[2] }) end

  it(
    "counts each apart",
    function()
      capped.check(account(), "retain 0, take plain 700, retain 1, used = 256, take plain 700, take handle 100 = 2")
    end
  )

  it("refuses every way onto a GPU outside the lease, and says why once", function()
    local script = "retain 2 = 46, create v1 = 46, create v2 = 46, create v3 = 46, create v4 = 46, create green = 46, "
      .. "take handle 2 = 46, peak = 0, retain 0, device 2, take pool 2 = 46, peak = 256"
    local line = ("^cudev: %s is refused, since it is outside this job's lease[^\n]*\n$"):format(
      capped.uuids[3]:gsub("%-", "%%-")
    )
    assert.matches(line, capped.check(account(), script).stderr)
  end)

  it("refuses the first device, once the job has made that another GPU", function()
    local result = capped.check(account(), "retain 0 = 46, retain 1, total = 1024", { env = { FAKE_FIRST_GPU = "2" } })
    assert.matches("has changed CUDA_VISIBLE_DEVICES", result.stderr)
  end)

  it("knows them by UUID, whatever their ordinals", function()
    local options = { env = { FAKE_FIRST_GPU = "1" } }
    capped.check(account(), "init, size 0 = 1024, size 1 = 16384, size 2 = 1024", options)
  end)

  it(
    "charges a stream's GPU, not the current one",
    function() capped.check(account(), "retain 0, retain 1, take async 512, used = 256, retain 0, used = 768") end
  )
end)
