local console = require("cudev.cli.console")
local failure = require("cudev.util.failure")
local gpus = require("cudev.machine.gpus")
local parser = require("cudev.cli.parser")
local snapshot = require("cudev.machine.snapshot")
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")

local FAILED, NO_ANSWER = 1, 3
local KEY_ORDER = {
  "index",
  "slice",
  "uuid",
  "name",
  "ok",
  "unfit",
  "reason",
  "problems",
  "notes",
  "bandwidth",
  "peak_bandwidth",
  "gpus",
}

---@param report cudev.Health
---@return string
local function line_for(report)
  local parts = { ("GPU %s (%s)"):format(gpus.label(report), text.printable(report.name)) }
  if report.ok and report.unfit then
    table.insert(parts, "unknown")
  elseif report.ok then
    table.insert(parts, console.paint("green", "ok"))
  else
    table.insert(parts, console.paint("red", "FAILED"))
  end
  local remarks = tables.joined(report.problems, report.notes)
  if remarks[1] then
    table.insert(parts, text.printable(table.concat(remarks, "; ")))
  end
  return table.concat(parts, ": ")
end

---@param reports cudev.Health[]
---@param expected integer?
---@return string? reason Why the machine fails.
local function reason_from(reports, expected)
  local reasons, found = {}, #tables.filter(reports, function(report) return not report.slice end)
  if expected and expected ~= found then
    table.insert(reasons, ("%s expected, %d found"):format(text.count(expected, "GPU"), found))
  end
  for _, report in ipairs(reports) do
    if not report.ok then
      table.insert(reasons, ("GPU %s: %s"):format(gpus.label(report), table.concat(report.problems, ", ")))
    end
  end
  if reasons[1] then
    return table.concat(reasons, "; ")
  end
end

---@param kind cudev.Kind
---@return cudev.Terms terms Those of a request with no options but the configuration's.
local function plain_terms(kind)
  local request, terms = require("cudev.pick.request").make(kind, {}), require("cudev.pick.terms")
  local policy = require("cudev.pick.policy").load(request.policy)
  return terms.bind(request, terms.asker(kind, request, nil, 0), terms.read_site(kind), policy)
end

---A broken file refuses every request, but says nothing of the GPUs.
---@param kind cudev.Kind
---@return cudev.Terms?
local function try_settings(kind)
  local terms, problem = failure.catch(plain_terms, kind)
  if problem and problem.code ~= "NO_MATCH" then
    console.warn(tostring(problem))
  end
  return terms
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
    local options = { force = args.force, timeout = args.timeout or snapshot.TIMEOUT }
    options.idle_rules = try_settings("pick")
    try_settings("acquire") -- only a lease reads the site's rules
    local reports, is_unanswered = require("cudev.check").machine(options)
    local reason = reason_from(reports, args.expect)
    if args.json then
      console.answer(require("cudev.util.json").encode({ ok = not reason, reason = reason, gpus = reports }, KEY_ORDER))
    else
      console.answer(tables.map(reports, line_for))
    end
    if not reason then
      return 0
    end
    console.note(reason)
    if is_unanswered then
      return NO_ANSWER
    end
    return FAILED
  end,
}
