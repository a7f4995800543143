-- What `edit` and `retry` share: jobs as they would be after a change, checked as their own `submit` would check them.

local environment = require("cudev.util.environment")
local failure = require("cudev.util.failure")
local ledger = require("cudev.lease.ledger")
local policy = require("cudev.pick.policy")
local programs = require("cudev.jobs.programs")
local replay = require("cudev.machine.replay")
local requests = require("cudev.pick.request")
local submit = require("cudev.jobs.submit")
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")
local waiting = require("cudev.store.waiting")

local revise = {}

---@class cudev.Change
---@field options table They have been checked.
---@field command string[]?
---@field replace string[]? The old text, and the new.
---@field has_replaced boolean? Becomes true once some command has had the old text.

---@param change cudev.Change
---@return boolean
function revise.is_empty(change) return not (next(change.options) or change.command or change.replace) end

---@param old string[]
---@param change cudev.Change
---@return string[] command
function revise.command(old, change)
  local words = tables.merge(change.command or old)
  if not change.replace then
    return words
  end
  local pattern, replacement = change.replace[1]:gsub("%W", "%%%0"), change.replace[2]:gsub("%%", "%%%%")
  for position = programs.is_shell_line(words) and 3 or 1, #words do
    local word, count = words[position]:gsub(pattern, replacement)
    if #word > programs.LONGEST_WORD then
      failure.raise("BAD_INPUT", "--replace would make a word longer than 128 KiB, which is the limit")
    end
    words[position], change.has_replaced = word, change.has_replaced or count > 0
  end
  return words
end

---@param change cudev.Change One that has been made of all its jobs.
function revise.check_replaced(change)
  if change.replace and not change.has_replaced then
    failure.raise("BAD_INPUT", "none of those commands has %s in it", text.quote(change.replace[1]))
  end
end

---@param store cudev.Store
---@param row table
---@return cudev.Request request Of a job from before requests were kept, only its size and note are known.
function revise.request_of(store, row)
  if row.request then
    return requests.restore(store:decode(row.request))
  end
  return { count = math.max(#tables.split(row.gpus), 1), note = row.note }
end

---Makes this process see what the job's `submit` saw, until the result is closed.
---@param submitted cudev.Submitted
---@param folder string
---@return table guard
local function visit(submitted, folder)
  local entered, source = environment.enter(submitted.environment, folder), replay.source
  local guard = setmetatable({}, {
    __close = function()
      local _ <close> = entered
      replay.use(source)
    end,
  })
  if submitted.machine or source then
    replay.use(submitted.machine)
  end
  return guard
end

---@param store cudev.Store
---@param rows table[] Jobs that ask for the same, in one context and one folder.
---@param change cudev.Change
---@param fitting table<string, true> The lines that are known to fit. It gets theirs.
---@return cudev.Revision
local function revision_of(store, rows, change, fitting)
  local submitted = assert(waiting.submission(store, rows[1].submission))
  local _ <close> = visit(submitted, rows[1].cwd)
  local old_request = revise.request_of(store, rows[1])
  local within = rows[1].ended and old_request.within
  if within and not require("cudev.lease.holdings").new(ledger.read_if_possible()).live[within] then
    old_request.within = nil -- its reservation has ended
  end
  local request = requests.change(old_request, change.options)
  local new =
    { environment = submitted.environment, cwd = rows[1].cwd, machine = submitted.machine_json, commands = {} }
  local checked = {}
  for position, row in ipairs(rows) do
    local old = store:decode(row.command)
    local command = revise.command(old, change)
    if command[1] ~= old[1] and not checked[command[1]] then
      checked[command[1]] = true
      submit.check_program(command[1], row.cwd)
    end
    new.commands[position] = command
  end
  submit.describe(request, new, submitted.context)
  if rows[1].state == "running" then
    require("cudev.jobs.running").check(rows, request, change.options, new.commands)
  else
    local bound = submit.check_rules(request, new.commands, ledger.read_if_possible())
    local kind = new.context.id .. waiting.shape_of(new.line_of(new.commands[1]))
    fitting[kind] = fitting[kind] or (submit.check_fit(bound, submitted.environment.CUDA_VISIBLE_DEVICES) and true)
  end
  return { rows = rows, new = new, given = change.options }
end

---@param store cudev.Store
---@param row table Of a `run` that is running.
---@param change cudev.Change
---@return cudev.Revision
local function revision_of_run(store, row, change)
  local request = tables.merge(revise.request_of(store, row), change.options)
  require("cudev.jobs.running").check({ row }, request, change.options, { store:decode(row.command) })
  local new = { request = require("cudev.util.json").encode(requests.plain(request), {}, true), note = request.note }
  return { rows = { row }, new = new, given = change.options }
end

---A policy of a user's own, and a program's name, depend on the variables of each `submit`.
---@param store cudev.Store
---@param row table
---@param change cudev.Change
---@return boolean
local function minds_variables(store, row, change)
  if change.command or not policy.is_plain(change.options.policy) then
    return true
  end
  local old = change.replace and store:decode(row.command)
  return old ~= nil and revise.command(old, change)[1] ~= old[1]
end

---It changes nothing, and raises if any of them could not be so.
---@param store cudev.Store
---@param rows table[] Jobs that still have their environments, or runs that are running.
---@param change cudev.Change
---@return cudev.Revision[]
function revise.all(store, rows, change)
  local groups, in_order, fitting = {}, {}, {}
  for _, row in ipairs(rows) do
    local apart = row.line and (minds_variables(store, row, change) and row.submission or "") or row.id
    local key = table.concat({ row.state, row.context or "", row.request or "", row.cwd or "", apart }, "\0")
    in_order[#in_order + 1] = not groups[key] and tables.group(groups, key) or nil
    table.insert(groups[key], row)
  end
  return tables.map(in_order, function(group)
    if group[1].line then
      return revision_of(store, group, change, fitting)
    end
    return revision_of_run(store, group[1], change)
  end)
end

---For a transaction: raises unless those jobs are still as they were read, and then changes them.
---@param store cudev.Store
---@param revisions cudev.Revision[]
function revise.apply(store, revisions)
  for _, revision in ipairs(revisions) do
    for position, now in ipairs(require("cudev.store.history").find(store, tables.pluck(revision.rows, "id"))) do
      local row = revision.rows[position]
      if now.state ~= row.state or now.tries ~= row.tries then
        local news = now.tries > row.tries and "started" or "become " .. now.state
        failure.raise("NO_MATCH", "job %d has %s meanwhile, so nothing was changed", now.id, news)
      elseif now.request ~= row.request or now.command ~= row.command or now.submission ~= row.submission then
        failure.raise("NO_MATCH", "job %d has been edited or cleared meanwhile, so nothing was changed", now.id)
      end
    end
  end
  for _, revision in ipairs(revisions) do
    require("cudev.store.submissions").revise(store, revision)
  end
end

return revise
