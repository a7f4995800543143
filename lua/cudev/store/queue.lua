-- Changing the queue of a store: ending jobs, holding them, and putting them back.

local failure = require("cudev.util.failure")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")

local queue = {}

local END = "UPDATE jobs SET state = ?, reason = ?, ended = ?, is_on_end_due = on_end NOT NULL"

---@param store cudev.Store
---@param submission integer
---@return { id: integer, ended: number? }? job One that it must run after, and cannot yet; a hopeless one first.
function queue.unmet_need(store, submission)
  local sql = [[SELECT id, ended FROM needs JOIN jobs ON id = job WHERE needs.submission = ? AND state != 'done'
    AND (state IN ('queued', 'running') OR NOT is_any) ORDER BY state IN ('queued', 'running'), id LIMIT 1]]
  return store:run(sql, submission)[1]
end

---Blocks, frees or cancels the queued jobs of some submissions, by the state of those that they must run after.
---@param store cudev.Store
---@param submissions integer[] It grows meanwhile.
function queue.review(store, submissions)
  for _, submission in ipairs(submissions) do
    local need, queued = queue.unmet_need(store, submission), " WHERE submission = ? AND +state = 'queued'"
    if need and need.ended then
      local later =
        store:run("SELECT submission FROM needs WHERE job IN (SELECT id FROM jobs" .. queued .. ")", submission)
      local reason = ("job %d did not succeed"):format(need.id)
      store:run(END .. queued, "cancelled", reason, system.wall_clock(), submission)
      table.move(tables.pluck(later, "submission"), 1, #later, #submissions + 1, submissions)
    else
      store:run("UPDATE jobs SET is_blocked = (? OR is_held)" .. queued, need ~= nil, submission)
    end
  end
end

---Forgets the environment of each of these submissions that no job needs any more.
---@param store cudev.Store
---@param submissions integer[]
function queue.drop_unused(store, submissions)
  local unused = "IN ? AND NOT EXISTS (SELECT 1 FROM jobs WHERE jobs.submission = %s)"
  store:run("DELETE FROM submissions WHERE id " .. unused:format("submissions.id"), submissions)
  store:run("DELETE FROM needs WHERE submission " .. unused:format("needs.submission"), submissions)
end

---Forgets the environments of those of these jobs that are done, and have no --on-end line left to run.
---@param store cudev.Store
---@param ids integer[]
function queue.forget_done(store, ids)
  local those = " WHERE id IN ? AND +state = 'done' AND NOT is_on_end_due"
  local submissions = tables.pluck(store:run("SELECT submission FROM jobs" .. those, ids), "submission")
  store:run("UPDATE jobs SET submission = NULL" .. those, ids)
  queue.drop_unused(store, submissions)
end

---@param store cudev.Store
---@param ids integer[]
local function review_followers(store, ids)
  queue.review(
    store,
    tables.pluck(store:run("SELECT DISTINCT submission FROM needs WHERE job IN ?", ids), "submission")
  )
end

---Gives some jobs their last state. It is for a transaction.
---@param store cudev.Store
---@param ids integer[]
---@param state string
---@param reason string?
function queue.conclude(store, ids, state, reason)
  store:run(END .. " WHERE id IN ?", state, reason, system.wall_clock(), ids)
  review_followers(store, ids)
  if state == "done" then
    queue.forget_done(store, ids)
  end
end

---A position is a time in microseconds, so that it also orders a job among other users' requests.
---@param store cudev.Store
---@param count integer
---@param is_first boolean?
---@return integer position For the first of so many jobs that join the queue.
function queue.next_position(store, count, is_first)
  local now = math.floor(system.wall_clock() * 1e6)
  local ends = store:run("SELECT min(position) AS first, max(position) AS last FROM jobs WHERE state = 'queued'")[1]
  if is_first then
    return (ends.first or now) - count
  end
  return math.max((ends.last or 0) + 1, now - count)
end

---Queues ended jobs again, under their numbers. It is for a transaction.
---@param store cudev.Store
---@param ids integer[]
---@param is_first boolean?
function queue.put_back(store, ids, is_first)
  local first, now = queue.next_position(store, #ids, is_first), system.wall_clock()
  for offset, id in ipairs(ids) do
    local sql = [[UPDATE jobs SET state = 'queued', position = ?, queued = ?, gives_up = ? + patience, ended = NULL,
      reason = NULL, last_try = NULL, is_cancelled = 0, is_held = 0, is_on_end_due = 0 WHERE id = ?]]
    store:run(sql, first + offset - 1, now, now, id)
  end
  queue.review(store, tables.pluck(store:run("SELECT DISTINCT submission FROM jobs WHERE id IN ?", ids), "submission"))
  review_followers(store, ids)
end

---The same, with all their retries, for a user who asks for it.
---@param store cudev.Store
---@param jobs table[] Rows.
---@param is_first boolean?
---@param session string
function queue.retry(store, jobs, is_first, session)
  for _, job in ipairs(jobs) do
    local retries = store:decode(job.request).retries or 0
    store:run("UPDATE jobs SET retries = ?, session = ? WHERE id = ?", retries, session, job.id)
  end
  queue.put_back(store, tables.pluck(jobs, "id"), is_first)
  -- One that is still after a job that has failed is cancelled again at once, and that is no news.
  store:run("UPDATE jobs SET is_on_end_due = 0 WHERE id IN ?", tables.pluck(jobs, "id"))
end

---Ends those of these jobs that are queued. It is for a transaction.
---@param store cudev.Store
---@param ids integer[]
---@param state "failed"|"cancelled"
---@param reason string?
function queue.drop(store, ids, state, reason)
  local queued = store:run("SELECT id FROM jobs WHERE id IN ? AND +state = 'queued'", ids)
  queue.conclude(store, tables.pluck(queued, "id"), state, reason)
end

---Cancels the queued ones, and marks the running ones so that they are not tried again.
---@param store cudev.Store
---@param ids integer[]
---@param manner { only_queued: boolean?, reason: string? }
function queue.cancel(store, ids, manner)
  local states = manner.only_queued and { "queued" } or { "queued", "running" }
  local function mark(some)
    store:urgent_transaction(function()
      store:run("UPDATE jobs SET is_cancelled = 1 WHERE id IN ? AND +state IN ?", some, states)
      queue.drop(store, some, "cancelled", manner.reason)
    end)
  end
  local _, problem = failure.catch(mark, ids)
  if problem and not problem.is_for_want_of_room then
    error(problem, 0)
  end
  for last = problem and #ids or 0, 1, -100 do -- the reserve has room for the journal of so many
    mark(tables.slice(ids, math.max(last - 99, 1), last))
  end
end

---@param store cudev.Store
---@param context string
---@param seconds number
function queue.move_patience(store, context, seconds)
  store:run(
    "UPDATE jobs SET gives_up = gives_up + ? WHERE state = 'queued' AND context = ? AND gives_up NOT NULL",
    seconds,
    context
  )
end

---Holds those of these jobs that are queued, or lets them go on. They keep their places.
---@param store cudev.Store
---@param ids integer[]
---@param is_held boolean
function queue.hold(store, ids, is_held)
  store:urgent_transaction(function()
    local those = " WHERE id IN ? AND +state = 'queued'"
    store:run("UPDATE jobs SET is_held = ?" .. those, is_held, ids)
    queue.review(store, tables.pluck(store:run("SELECT DISTINCT submission FROM jobs" .. those, ids), "submission"))
  end)
end

---Notes which leases' holders are waiting for these jobs, and so for all that they are after.
---@param store cudev.Store
---@param ids integer[]
---@param leases string? Ids with commas between; nil for none.
function queue.set_awaited(store, ids, leases)
  local sql = [[UPDATE jobs SET awaited_by = ? WHERE +state IN ('queued', 'running') AND id IN (
    WITH RECURSIVE awaited (id) AS (SELECT id FROM jobs WHERE id IN ?
      UNION SELECT job FROM awaited JOIN jobs USING (id) JOIN needs USING (submission)) SELECT id FROM awaited)]]
  store:urgent_transaction(function() store:run(sql, leases, ids) end)
end

return queue
