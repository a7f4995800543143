-- The options, flags and exit codes that a released cudev offers. Names may be added here, and never removed.

local fake = require("spec.support.fake")
local helper = require("spec.support.helper")
local tables = require("cudev.util.tables")

local sorted = helper.sorted_words

local OPTIONS =
  [[cap count exclude gpus idle idle_for idle_under ignore max_held max_util min_cc min_free name note policy
  priority share timeout verify wait where]]
local CHOOSING = [[-n --count --min-free --max-util --min-cc --name --gpus --exclude --idle --idle-for --idle-under
  --ignore --where --policy --verify --wait --format --explain ]]
local LEASING = CHOOSING .. "--share --cap --max-held --note --priority "

local QUEUEING = "--for --after --after-any --on-end --within --retries --first --preempt --lend-after "
local CHANGING = LEASING:gsub("%-%-explain", "") .. QUEUEING .. "--replace "

local FLAGS = {
  pick = CHOOSING .. "--dry-run",
  run = LEASING .. "--for --preempt --lend-after",
  reserve = LEASING .. "--for --extend",
  release = "",
  submit = LEASING .. QUEUEING .. "--file",
  jobs = "--all --failed --json --wait --clear --long --since",
  logs = "-f --follow --tail",
  cancel = "--all --queued --user",
  pause = "",
  resume = "",
  edit = CHANGING,
  retry = CHANGING .. "--failed",
  drain = "--from --for --note --undo",
  list = "--topo --json",
  top = "--every",
  metrics = "--output --every",
  report = "--since --json --csv",
  simulate = "--rules --json",
  check = "--expect --force --json",
  stats = "--each --json --merge --shard --part",
  snapshot = "",
  import = "",
  gres = "--node --device-dir",
  bind = "--dry-run --virtual-local-rank",
  repl = "",
}

describe("the command line", function()
  it(
    "has every option",
    function() assert.same(sorted(OPTIONS), tables.keys(require("cudev.pick.options").readers("acquire"))) end
  )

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
end)
