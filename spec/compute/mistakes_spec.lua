-- Calls that ask for something that cudev would otherwise ignore.

local compute = require("spec.support.compute")
local cudev = require("cudev")
local helper = require("spec.support.helper")

for _, backend in ipairs(helper.backends) do
  describe("on the " .. backend.name .. " backend", function()
    local it = helper.needing("gpu", backend.available)
    local m
    setup(function() m = backend.available and backend.open() end)
    teardown(compute.finish)

    local function check(cases)
      local names = {
        cudev = cudev,
        m = m,
        a = m:zeros({ 2, 2 }),
        x = m:zeros(1),
        y = m:zeros(1),
        mask = m:zeros(4, "u8"),
        A = m:csr({ rows = 1, cols = 1, offsets = { 0, 1 }, columns = { 0 }, values = { 1 } }),
        path = helper.path("a.npy"),
      }
      for code, cause in pairs(cases) do
        local ok, message = pcall(assert(load("\nlocal _ = " .. code, "@mine.lua", "t", names)))
        assert.is_false(ok, code)
        assert.matches("^mine%.lua:2: ", message)
        assert.matches(cause, message, 1, true)
      end
    end

    it("an extra argument raises, with file and line", function()
      local cases = {}
      for code in
        ([[A:spmv(x, y, { transpose = true }); A:diagonal(1); a:to(m, "f64"); a:slice(1, 4, 2); a:reshape(4, 1);
        a:fill(0, 1, 2); a:table(1); a:bytes(1); a:pointer(1); a:to_dlpack(1); a:save(path, "f32"); y:copy(x, 1);
        y:mul(x, x); y:scale(2, x); y:axpy(2, x, x); a:sum(nil, { axis = 1 }); a:norm({ axis = 1 }, 1);
        a:norm(1, {}, 1); a:var({}, 1); a:dot(a, nil, 1); m:zeros(1, "f32", 5); m:scratch(1, "f32", 5);
        m:random(1, "f32", 0, 10); m:array({ 1 }, "f32", { 1, 1 }); m:load(path, nil, 1); m:return_buffer("f32", 4);
        m:wrap(x:pointer(), 1, "f64", nil, 1); m:from_dlpack(x:to_dlpack(), nil, 1); m:load_matrix(path, "f32", 1);
        m:csr({}, "f32"); m:set_limit(4, "GiB"); m:stream(1); m:sync(1); m:usage("live"); m:collect(1);
        m:enable_peer_access(m, false); m.device:memory("total"); m.device:attr("warp_size", "x");
        m.device:attrs("warp_size"); cudev.device(0, 1); cudev.manager(0, { limit = 1 });
        cudev.manager(nil, { limit = 1 })]]):gmatch("[^;%s][^;]*")
      do
        cases[code] = "too many arguments"
      end
      check(cases)
    end)

    it(
      "a key that would be ignored raises, with file and line",
      function()
        check({
          ["m:zeros({ rows = 3, cols = 4 })"] = "a shape is a list of lengths",
          ["m:scratch({ 3, dtype = 'f32' })"] = "the key dtype",
          ["m:zeros({ 3, ncols = 4 })"] = "the key ncols",
          ["a:reshape({ 4, order = 'F' })"] = "the key order",
          ["a:reshape({ [0] = 1, 4 })"] = "the key 0",
          ["m:array({ x = 1 })"] = "the key x",
          ["m:array({ [0] = 5, 1 })"] = "the key 0",
          ["m:array({ 1, 2, [9] = 3 })"] = "the key 9",
          ["m:array({ 1, n = 2 })"] = "the key n",
          ["m:array({ { 1 }, { 2, y = 3 } })"] = "the key y",
          ["m:csr({ rows = 1, cols = 1, offsets = { [0] = 0, 0, 0 }, columns = {}, values = {} })"] = "the key 0",
          ["a:dot(a, { conjugate = true })"] = "dot takes no conjugate",
          ["a:dot(a, 1)"] = "table expected",
          ["a:stats({ ddof = 1 })"] = "stats takes no ddof",
        })
      end
    )

    it(
      "an index that is no position raises, with file and line",
      function()
        check({
          ["a[mask]"] = "indexed by one position, got another array",
          ["a[{ 1, 2 }]"] = "got table",
          ["a[true]"] = "got boolean",
          ["a[nil]"] = "got nil",
          ["(function() a[mask] = 0 end)()"] = "got another array",
          ["cudev.manager(true)"] = "to 'manager'",
        })
      end
    )

    it("what Lua's own idioms add to a call is let through", function()
      local path = helper.path("a.txt")
      local list = setmetatable(
        { size = 2 },
        { __len = function() return 2 end, __index = function(_, i) return i end }
      )
      assert.same({ 1, 2 }, m:array(list):table())
      assert.same({ 3 }, m:array({ { 1, 2 } }):sum(setmetatable({}, { __index = { axis = 2 } })):table())
      assert.same({ 2, 3 }, m:zeros({ 2, 3, name = "small" }).shape)
      assert.is_true(m:array(table.pack(1, 2), nil, nil):save(path:gsub("txt$", "npy")))
      assert.same({ 1, 2 }, m:load(path:gsub("txt$", "npy")):table())
      assert.equal(m, cudev.manager(m.device:uuid():gsub("^GPU%-", "")))
    end)

    it("pairs walks an array's positions and values, in row-major order", function()
      local function walk(array)
        local seen = {}
        for position, value in pairs(array) do
          table.insert(seen, position .. "=" .. value)
        end
        return table.concat(seen, " ")
      end
      local a = assert(m:array({ { 5, 6 }, { 7, 8 } }, "i32"))
      assert.same({ "1=5 2=6 3=7 4=8", "1=7 2=8" }, { walk(a), walk(a:slice(3)) })
      assert.same({ "", "1=0.5" }, { walk(m:zeros(0)), walk(m:array({ 0.5 }, "f16")) })
      a:close()
      compute.raises("the array is closed", walk, a)
    end)
  end)
end

describe("an unknown name", function()
  local unknown_name = require("cudev.core").unknown_name
  local MANY = helper.sorted_words("numa_id sm name index score temperature memory_free l2_cache_size utilization")

  it("is offered one that is near", function()
    local slips = { scroe = "score", NAME = "name", temp = "temperature", utilisation = "utilization", sm_ = "sm" }
    for slip, meant in pairs(slips) do
      assert.equal(('unknown key "%s" (did you mean "%s"?)'):format(slip, meant), unknown_name("key", slip, MANY))
    end
  end)

  it("is offered none that is far, but a list of a few", function()
    for _, name in ipairs({ "l2", "x", "", "power", ("long"):rep(100) }) do
      assert.equal(('unknown key "%s"'):format(name), unknown_name("key", name, MANY))
    end
    assert.equal('unknown key "dim" (known: ddof, axis)', unknown_name("key", "dim", { "ddof", "axis" }))
    assert.equal('unknown key "dim"', unknown_name("key", "dim", {}))
  end)
end)
