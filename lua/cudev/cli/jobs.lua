local Listing = require("cudev.jobs.listing")
local console = require("cudev.cli.console")
local failure = require("cudev.util.failure")
local history = require("cudev.store.history")
local job_commands = require("cudev.cli.job_commands")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")

local POLL, WHOLE_LINES = 0.1, 1 << 30

---@param store cudev.Store
---@param ids integer[]
---@return boolean all_succeeded
local function await(store, ids)
  local _ <close> = job_commands.await_as_holder(store, ids)
  local tended_at = system.steady_clock()
  while true do
    local counts, parts = {}, {}
    for _, row in ipairs(history.count_states(store, ids)) do
      counts[row.state] = row.count
      table.insert(parts, row.count .. " " .. row.state)
    end
    if not counts.queued and not counts.running then
      console.status(nil)
      return (counts.done or 0) + (counts.ended or 0) == #ids
    end
    console.status(("waiting for %s: %s"):format(text.count(#ids, "job"), table.concat(parts, ", ")))
    system.sleep(POLL + #ids * 1e-4)
    if system.steady_clock() - tended_at >= 1 then
      job_commands.tend(store)
      tended_at = system.steady_clock()
    end
  end
end

---Like a shell's `wait`, it also covers the jobs of this session that have ended unheard.
---@param store cudev.Store
---@return integer[] ids
---@return boolean all_succeeded
local function await_all(store)
  local session, own = require("cudev.util.processes").own_session(), tonumber(os.getenv("CUDEV_JOB") or "")
  local ids = tables.filter(history.to_await(store, session), function(id) return id ~= own end)
  local all_succeeded = await(store, ids)
  history.note_heard(store, session, ids)
  return ids, all_succeeded
end

---@param store cudev.Store?
---@param selection cudev.Selection
---@param as_json boolean?
---@param is_long boolean?
local function show(store, selection, as_json, is_long)
  local listing, count = store and Listing.new(store), 0
  local width, digits =
    math.max(system.terminal_width(1) or WHOLE_LINES, 80), store and #tostring(history.last_id(store))
  for page in store and history.pages(store, selection) or function() end do
    local rows = assert(listing):complete(page)
    if rows[1] and as_json then
      local list = require("cudev.util.json").encode(tables.map(rows, Listing.job_of), Listing.FIELDS)
      console.write((count == 0 and "[" or ",") .. list:sub(2, -2))
    elseif rows[1] and is_long then
      for position, row in ipairs(rows) do
        console.write(count + position > 1 and "\n" or "")
        console.answer(require("cudev.cli.job_table").long(Listing.job_of(row)))
      end
    elseif rows[1] then
      local lines = require("cudev.cli.job_table").lines(rows, width, false, digits)
      console.answer(tables.slice(lines, count == 0 and 1 or 2, #lines))
    end
    count = count + #rows
  end
  if as_json then
    console.answer(count == 0 and "[]" or "]")
  elseif count == 0 then
    console.note("there is no job to show")
  end
end

---@type cudev.Command
return {
  summary = "Show your jobs: why each waits, and what each used.",
  examples = { "cudev jobs", "cudev jobs --since 7d --long", "cudev jobs --wait 3-9 && python summarize.py" },
  define = function(command)
    command:argument("ids", "Only these: numbers, ranges such as 3-9, or last."):argname("ID"):args("*")
    command:flag("--all", "All that have ended, and not only the last 20.")
    command:flag("--failed", "Only those that failed or were lost.")
    command
      :option("--since", "Only those that were submitted in so long, such as 7d, or from that day on.")
      :argname("TIME")
      :convert(require("cudev.cli.parser").reading("--since", require("cudev.util.times").past))
    command:mutex(command:flag("--long", "All that is known of each."), command:flag("--json", "Print JSON."))
    command:flag("--wait", "Return when they have ended; exit 1 unless all succeeded.")
    command:flag("--clear", "Delete the logs and environments of those that have ended.")
  end,
  run = function(args)
    if args.wait and args.clear then
      failure.raise("USAGE", "give --wait or --clear, not both")
    end
    local ids, status = job_commands.ids(args.ids), 0
    local store <close> = job_commands.open()
    history.find(store, ids)
    local selection = { ids = ids[1] and ids, failed = args.failed, since = args.since }
    if store and args.clear then
      return console.note("cleared " .. text.count(history.clear(store, selection), "job"))
    elseif store and args.wait then
      local all_succeeded
      if ids[1] then
        all_succeeded = await(store, ids)
      else
        ids, all_succeeded = await_all(store)
      end
      selection.ids, status = ids[1] and ids, all_succeeded and 0 or 1
    end
    selection.recent = not (selection.ids or args.all or args.failed or args.since)
    show(store, selection, args.json, args.long)
    local troubles = require("cudev.jobs.troubles")
    if store and troubles.are_recent(store.folder) then
      console.note("a keeper or a dispatcher has met trouble in the last day: see " .. troubles.path(store.folder))
    end
    return status
  end,
}
