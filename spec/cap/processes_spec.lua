-- Several processes under one cap, on the fake driver.

local cap = require("cudev.lease.cap")
local capped = require("spec.cap.capped")
local helper = require("spec.support.helper")

local function holder(path, steps, options)
  local child = capped.start(path, steps .. ", stay", options)
  for _, answer in ipairs(capped.answers(child, select(2, steps:gsub(",", "")) + 1)) do
    assert.equal(0, answer)
  end
  return child
end

local function kill(child)
  child:kill("KILL")
  child:wait()
end

local UNSHARE = { "unshare", "--user", "--map-root-user", "--pid", "--fork", "--kill-child" }

describe("the processes of a lease", function()
  local path
  before_each(function() path = capped.account(2048) end)

  it("share its cap", function()
    local _ <close> = holder(path, "retain 0, take plain 1000")
    capped.check(path, "retain 0, used = 1512, take plain 538 = 2, take plain 536")
  end)

  it("never pass it together when they race", function()
    for round = 1, 12 do
      local account, go, racers, total = capped.account(8192), helper.path("go"), {}, 0
      local kind = ({ "plain 2", "handle 2", "async 64", "plain 4000" })[round % 4 + 1]
      local _ <close> = setmetatable({}, {
        __close = function()
          for _, racer in ipairs(racers) do
            racer:__close()
          end
        end,
      })
      for i = 1, 4 do
        racers[i] = capped.start(account, ("retain 0, await %s, fill %s, stay"):format(go, kind))
        capped.answers(racers[i], 1)
      end
      helper.write_to(go, "")
      for _, racer in ipairs(racers) do
        total = total + capped.CONTEXT + capped.answers(racer, 3)[3]
      end
      assert.is_true(total <= 8192, kind)
      assert.is_true(total >= 8192 - 4 * tonumber(kind:match("%d+")), kind)
      assert.equal(total, capped.counted(account))
    end
  end)

  it("hold nothing once they are killed, even before they are reaped", function()
    local victim <close> = holder(path, "retain 0, take plain 1500")
    victim:kill("KILL")
    helper.await(function() return capped.counted(path) == 0 end)
    capped.check(path, "retain 0, used = 256, take plain 1792")
  end)

  it("get the room of one that died while they ran", function()
    local victim <close>, go = holder(path, "retain 0, take plain 1500"), helper.path("go")
    local heir <close> = capped.start(path, ("retain 0, take plain 1500, await %s, take plain 1500"):format(go))
    capped.answers(heir, 2)
    kill(victim)
    helper.await(function() return capped.counted(path) == capped.CONTEXT end)
    helper.write_to(go, "")
    assert.same({ 0, capped.REFUSED, 0, 0 }, capped.answers(heir, 4))
  end)

  it("are not held up by one that is stopped or killed in the middle of its work", function()
    for _, signal in ipairs({ "STOP", "KILL", "STOP", "KILL", "STOP" }) do
      local busy <close> = capped.start(path, "retain 0" .. (", threads plain 2"):rep(50))
      capped.answers(busy, 2)
      busy:kill(signal)
      capped.check(path, "retain 0, take plain 1000, give_all")
    end
  end)

  it("keep what they hold while they are stopped", function()
    local stopped <close> = holder(path, "retain 0, take plain 1500")
    stopped:kill("STOP")
    capped.check(path, "retain 0, take plain 100 = 2")
  end)

  it("can be many more, one after another, than the account has entries", function()
    local loop = { "sh", "-c", 'for i in $(seq 530); do "$@"; done | sort -u', "sh" }
    -- With room for several: whoever reads /proc keeps a process's mappings, and so its charge, a moment past its end.
    local child <close> = capped.start(path, "retain 0, take plain 2", { prefix = loop, how = "dlsym" })
    assert.equal("0\n", child:wait().stdout)
  end)

  it("keep what they hold after closing every descriptor, and still see the others", function()
    local _ <close> = holder(path, "retain 0, take plain 1000, close")
    assert.equal(1256, capped.counted(path))
    capped.check(path, "retain 0, close, take plain 600 = 2, take plain 500")
  end)

  it("hold nothing after exec", function()
    local _ <close> = holder(path, "retain 0, take plain 1000, exec")
    helper.await(function() return capped.counted(path) == 0 end)
  end)

  it("are not refunded by a forked child, nor outlived by a daemon's share", function()
    capped.check(path, "retain 0, take plain 1000, fork = 3, used = 1256")
    local parent <close> = holder(path, "retain 0, take plain 1000, daemon")
    kill(parent)
    helper.await(function() return capped.counted(path) == 0 end)
  end)

  for _, request in ipairs({ "plain 400", "mapping 400", "async 400", "async 20" }) do
    it(
      "can have threads take and give " .. request .. " while another forks",
      function()
        capped.check(path, ("retain 0, threads %s, give_all, used = 256, take plain 1792, peak = 2048"):format(request))
      end
    )
  end

  it("can start programs while their threads take and give", function()
    local script = "retain 0, threads_exec async 20, give_all, used = 256, take plain 1792, peak = 2048"
    capped.check(path, script)
  end)

  local with_namespaces = helper.needing("pid-namespaces", helper.run({ UNSHARE, "true" }).status == 0)
  with_namespaces("are told apart when they have the same pid, each in its own namespace", function()
    local first <close> = holder(path, "retain 0, take plain 500", { prefix = UNSHARE })
    local _ <close> = holder(path, "retain 0, take plain 300", { prefix = UNSHARE })
    assert.equal(1312, capped.counted(path))
    local account <close> = cap.open(path)
    local process = { pid = 1, name = "init", memory = 1 }
    account:correct(function() return { { uuid = capped.uuids[1], processes = { process } } } end)
    kill(first)
    helper.await(function() return capped.counted(path) == 556 end)
  end)
end)

describe("a cap inside another", function()
  local function inside(outer, inner) return { env = cap.variables(inner, cap.variables(outer)) } end

  it("is charged to both, and is the GPU's size if it is the smaller", function()
    local outer, inner = capped.account(4096), capped.account(1024)
    local _ <close> = holder(nil, "retain 0, take plain 500", inside(outer, inner))
    assert.same({ 756, 756 }, { capped.counted(outer), capped.counted(inner) })
    capped.check(nil, "retain 0, total = 1024, take plain 100 = 2", inside(outer, inner))
  end)

  it("gets no GPU of the outer lease that is not its own", function()
    local outer, inner = capped.account(2048, capped.uuids), capped.account(1024)
    capped.check(nil, "retain 1 = 46, retain 0", inside(outer, inner))
  end)

  it("cannot have more than the outer one has left", function()
    local outer, inner = capped.account(2048), capped.account(4096)
    local _ <close> = holder(outer, "retain 0, take plain 1000")
    capped.check(nil, "retain 0, total = 2048, take plain 600 = 2, take plain 500", inside(outer, inner))
  end)
end)

describe("a job whose account has gone", function()
  it("stays capped in the processes that use CUDA already", function()
    local path, go = capped.account(1024), helper.path("go")
    local child <close> = capped.start(path, ("retain 0, await %s, take plain 800, take plain 700"):format(go))
    capped.answers(child, 1)
    os.remove(path)
    helper.write_to(go, "")
    assert.same({ 0, 0, capped.REFUSED, 0 }, capped.answers(child, 4))
  end)

  it("gets no memory in a new process, which says why once", function()
    for reason, contents in pairs({ ["No such file"] = false, ["not an account"] = ("junk"):rep(100) }) do
      local path = capped.account(1024)
      local options = { env = cap.variables(path) }
      os.remove(path)
      if contents then
        helper.write_to(path, contents)
      end
      local result = capped.check(nil, "retain 0 = 2, take handle 2 = 2, take host_handle 2", options)
      assert.matches("^cudev: this process gets no GPU memory[^\n]*" .. reason .. "[^\n]*\n$", result.stderr)
    end
  end)
end)
