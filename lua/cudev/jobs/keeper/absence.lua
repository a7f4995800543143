-- For how long a job has been off its GPU, from its keeper's notes. Times are by the steady clock.

local absence = {}

---@class cudev.Absence
---@field state string
---@field since number When it came to that state.
---@field is_asleep boolean? Whether it has left its GPU for being idle, so that its next call wakes it.
---@field stopped_at number? Since when it has not had the use of its GPU.
---@field paused number The seconds of its earlier pauses.
---@field lent number Those of them in which it was asleep.
---@field lending_at number? Since when it has lent its GPU, and so still has a claim on it.
---@field claimed number The seconds of its earlier loans.

---@param notes cudev.Absence
---@param now number
---@return number seconds
function absence.paused(notes, now) return notes.paused + now - (notes.stopped_at or now) end

---@param notes cudev.Absence
---@param now number
---@return number seconds
function absence.lent(notes, now)
  return notes.lent + (notes.is_asleep and notes.state == "paused" and now - notes.since or 0)
end

---A lender still keeps other jobs from its GPU, so its limit runs on.
---@param notes cudev.Absence
---@param now number
---@return number seconds For which its limit has stood still.
function absence.stopped(notes, now)
  return absence.paused(notes, now) - notes.claimed - (now - (notes.lending_at or now))
end

---@param notes cudev.Absence
---@param now number
function absence.end_loan(notes, now)
  notes.claimed, notes.lending_at = notes.claimed + now - (notes.lending_at or now), nil
end

return absence
