local Backoff = require("cudev.machine.backoff")
local console = require("cudev.cli.console")
local failure = require("cudev.util.failure")
local ledger = require("cudev.lease.ledger")
local metrics = require("cudev.lease.metrics")
local parser = require("cudev.cli.parser")
local snapshot = require("cudev.machine.snapshot")
local status = require("cudev.pick.site_status")
local system = require("cudev.core").system

local NEEDS = { utilization = true, temperature = true, power = true, processes = true, ecc_errors = true }

-- A collector goes on serving the last file after its writer has died, and only this shows that.
local WRITTEN = [[
# HELP cudev_written_timestamp_seconds When this file was written.
# TYPE cudev_written_timestamp_seconds gauge
cudev_written_timestamp_seconds %d]]

---The collector runs as another user.
---@param path string
---@return file*?, string?
local function create_readable(path)
  local before = system.set_umask(tonumber("022", 8))
  local file, message = io.open(path, "w")
  system.set_umask(before)
  return file, message
end

---A reader sees the old file or the new one. The draft's name does not end in .prom, so no collector reads it.
---@param path string
---@param lines string[]
local function replace(path, lines)
  local draft = ("%s.%d.tmp"):format(path, system.pid())
  local file, message = create_readable(draft)
  if file then
    local _, unwritten = file:write(table.concat(lines, "\n"), "\n")
    local _, unclosed = file:close()
    message = unwritten or unclosed or select(2, os.rename(draft, path))
  end
  if message then
    os.remove(draft)
    failure.raise("IO", "cannot write %s: %s", path, message:match("[^:]*$"):gsub("^ ", ""))
  end
end

---@param path string
local function check_replaceable(path)
  local _, _, kind = system.inode_of(path)
  if system.read_link(path) then
    failure.raise("USAGE", "--output replaces its file, and %s is a link; name what it leads to", path)
  elseif kind and kind ~= "file" then
    failure.raise("USAGE", "--output replaces its file, and %s is a %s", path, kind)
  end
end

---@param driver cudev.Backoff
---@param args table
local function write_once(driver, args)
  local machine = driver:ask(snapshot.take, NEEDS, args.timeout)
  if machine and args.every then
    snapshot.allow_reset(machine, args.timeout)
  end
  local found, are_leases_known = ledger.read_if_possible()
  local lines = metrics(machine and status(machine, found), are_leases_known)
  if args.output then
    table.insert(lines, 1, WRITTEN:format(os.time()))
    replace(args.output, lines)
  else
    console.answer(lines)
  end
end

---@type cudev.Command
return {
  summary = "Print the GPUs' readings and each user's use, for Prometheus.",
  examples = { "cudev metrics", "cudev metrics --every 15s --output /var/lib/prometheus/node-exporter/cudev.prom" },
  define = function(command)
    command
      :option("--output", "Replace this file, in one step, for node_exporter's textfile collector.")
      :argname("FILE")
    parser.define_every(command, "Repeat this often.")
  end,
  run = function(args)
    if args.output == "-" then
      args.output = nil
    elseif args.output then
      check_replaceable(args.output)
    end
    local driver = Backoff.new()
    write_once(driver, args)
    while args.every do
      if driver.problem then
        console.warn(driver.problem.message)
      end
      system.sleep(args.every)
      local ok, problem = pcall(write_once, driver, args)
      if not ok and not (args.output and failure.is(problem, "IO")) then
        error(problem, 0)
      elseif not ok then
        console.warn(tostring(problem)) -- the disk may have room again next time
      end
    end
    if driver.problem then
      error(driver.problem, 0)
    end
  end,
}
