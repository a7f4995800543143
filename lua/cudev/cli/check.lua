local console = require("cudev.cli.console")
local gpus = require("cudev.machine.gpus")
local parser = require("cudev.cli.parser")
local snapshot = require("cudev.machine.snapshot")
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")

local NEEDS = { ecc_errors = true, processes = true }
local KEY_ORDER =
  { "index", "slice", "uuid", "name", "ok", "reason", "problems", "notes", "bandwidth", "peak_bandwidth", "gpus" }

---@param report cudev.Health
---@return string
local function line_for(report)
  local verdict = report.ok and console.paint("green", "ok") or console.paint("red", "FAILED")
  local remarks = table.concat(tables.joined(report.problems, report.notes), "; ")
  return ("GPU %s (%s): %s%s"):format(
    gpus.label(report),
    text.printable(report.name),
    verdict,
    remarks ~= "" and ": " .. text.printable(remarks) or ""
  )
end

---@type cudev.Command
return {
  summary = "Say whether each GPU is healthy.",
  examples = { "cudev check --expect 8" },
  define = function(command)
    local count = parser.reading("--expect", require("cudev.util.options").positive)
    command:option("--expect", "Fail unless there are this many GPUs."):argname("N"):convert(count)
    command:flag("--force", "Run the tests on busy and leased GPUs too.")
    command:flag("--json", "Print JSON.")
  end,
  run = function(args)
    local survey, ledger = snapshot.survey(NEEDS, args.timeout), require("cudev.lease.ledger")
    local found, reasons = #survey.snapshot.gpus, {}
    reasons[1] = args.expect
        and args.expect ~= found
        and ("%s expected, %d found"):format(text.count(args.expect, "GPU"), found)
      or nil
    local reports = tables.map(survey.parts, function(gpu)
      -- Read for each GPU, since testing the ones before it took time.
      require("cudev.lease.holdings").new(ledger.read_if_possible(ledger.now())):annotate(gpu)
      local report =
        require("cudev.machine.health").examine(gpu, survey.inside[gpu], args.force, args.timeout or snapshot.TIMEOUT)
      reasons[#reasons + 1] = not report.ok
          and ("GPU %s: %s"):format(gpus.label(gpu), table.concat(report.problems, ", "))
        or nil
      return report
    end)
    local reason = reasons[1] and table.concat(reasons, "; ")
    console.answer(
      args.json and require("cudev.util.json").encode({ ok = not reason, reason = reason, gpus = reports }, KEY_ORDER)
        or tables.map(reports, line_for)
    )
    if reason then
      console.note(reason)
    end
    return reason and 1 or 0
  end,
}
