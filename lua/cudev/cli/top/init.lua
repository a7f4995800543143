local console = require("cudev.cli.console")
local ledger = require("cudev.lease.ledger")
local parser = require("cudev.cli.parser")
local replay = require("cudev.machine.replay")
local system = require("cudev.core").system

---Keys wait while the driver is asked, so it gets less time than from other commands.
local LIVE_TIMEOUT = 2

---@param watcher cudev.Watcher
---@param scene cudev.Scene The first.
---@param every number
---@return integer status
local function show_live(watcher, scene, every)
  local view, warning, hint = require("cudev.cli.top.view"), nil, "q quits"
  if replay.machine then
    hint = "replayed; q quits"
  end
  ledger.on_warning(function(message) warning = message end)
  local screen <close> = require("cudev.cli.top.screen").open()
  local looks_at = system.steady_clock() + every
  while true do
    local width, height = system.terminal_width(1)
    scene.hint, scene.alert = hint, scene.alert or warning
    screen:show(view(scene, width or 80, height or 24))
    local status = screen:wait(looks_at - system.steady_clock())
    if status then
      return status
    elseif system.steady_clock() >= looks_at then
      looks_at, warning = system.steady_clock() + every, nil
      scene = watcher:look(system.steady_clock())
    end
  end
end

---@type cudev.Command
return {
  summary = "Show the GPUs, who uses them, the queue and your jobs, live.",
  examples = { "cudev top", "cudev top --every 5s --machine dgx-a100" },
  define = function(command) parser.define_every(command, "Read the machine this often (1s).") end,
  run = function(args)
    local every, is_live = args.every or 1, system.terminal_width(1) and os.getenv("TERM") ~= "dumb"
    local timeout = require("cudev.machine.snapshot").TIMEOUT
    if is_live then
      timeout = LIVE_TIMEOUT
    end
    local watcher = require("cudev.cli.top.watcher").new(every, args.timeout or timeout)
    local scene, problem = watcher:look(system.steady_clock()), watcher.driver.problem
    if problem and not (is_live and problem.unanswered) then
      error(problem, 0)
    elseif not problem then
      require("cudev.machine.gpus").expect_any(scene.status)
    end
    if is_live then
      return show_live(watcher, scene, every)
    end
    for _, line in ipairs(require("cudev.cli.top.view")(scene, 80, math.huge)) do
      console.answer((line:gsub(" +$", "")))
    end
  end,
}
