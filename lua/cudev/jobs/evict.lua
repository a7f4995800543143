-- For root: takes all of a user's requests out of the queue. Root opens none of that user's files: it tells the user's
-- dispatchers, which record it themselves.

local Holdings = require("cudev.lease.holdings")
local dispatch = require("cudev.jobs.dispatch")
local environment = require("cudev.util.environment")
local holders = require("cudev.lease.holders")
local ledger = require("cudev.lease.ledger")
local processes = require("cudev.util.processes")
local records = require("cudev.lease.records")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")

local POLL, ANSWER_SECONDS = 0.02, 10

---@param pid integer
---@param user string
---@return boolean
local function is_users(pid, user)
  local uid = processes.user_of(pid)
  return uid ~= nil and holders.user_name(uid) == user
end

---@param user string
---@return string[] bells Those of that user's dispatchers on this ledger.
local function bells_of(user)
  local bells, ledger_name = {}, environment.get("CUDEV_LOCK_DIR")
  for _, pid in ipairs(processes.ids()) do
    local named = processes.name_of(pid) == "cudev-dispatcher" and is_users(pid, user)
    local is_here = named
      and (processes.variable(pid, "CUDEV_LOCK_DIR") or "")
        == (ledger_name and require("cudev.util.files").absolute(ledger_name) or "")
    for _, descriptor in ipairs(is_here and system.list_folder(("/proc/%d/fd"):format(pid)) or {}) do
      local folder, context = (system.read_link(("/proc/%d/fd/%s"):format(pid, descriptor)) or ""):match(
        "^(.*)/dispatchers/%.(%x+)$"
      )
      bells[#bells + 1] = folder and dispatch.bell_path(("/proc/%d/root%s"):format(pid, folder), context)
    end
  end
  return bells
end

---@param user string
---@return cudev.Need[] needs That user's, wherever they wait, but for paused jobs.
local function needs_of(user)
  local found, needs = ledger.read(), {}
  for _, scope in ipairs(tables.joined({ true }, tables.pluck(tables.filter(found, records.holds), "id"))) do
    needs = tables.joined(needs, require("cudev.lease.waiters").read(found, Holdings.new(found, scope), nil, true))
  end
  return tables.filter(needs, function(need) return not need.lease and holders.user_name(need.record.uid) == user end)
end

---@param user string
---@param who string
---@return boolean had_any
---@return boolean are_gone
return function(user, who)
  local needs, bells, deadline = needs_of(user), bells_of(user), system.steady_clock() + ANSWER_SECONDS
  for _, need in ipairs(needs) do
    local pid = need.shape and records.local_pid(need.record)
    if pid and is_users(pid, user) then
      system.kill(pid, processes.SIGNALS.TERM)
    end
  end
  for _, bell in ipairs(bells) do
    system.tell(bell, ("cancel %s\n"):format(who))
  end
  while needs_of(user)[1] and system.steady_clock() < deadline do
    system.sleep(POLL)
  end
  return (needs[1] or bells[1]) ~= nil, not needs_of(user)[1]
end
