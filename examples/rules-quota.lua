-- Rules for /etc/cudev/rules.lua: each user gets 200 GPU-hours in any week. Past that their queued jobs wait, and they
-- may still run one GPU for an hour at a time, so that nobody is locked out of a quick test.

local QUOTA = 200

return {
  admit = function(request, _, usage)
    local is_quick_test = request.count == 1 and usage.held == 0 and (request["for"] or math.huge) <= 3600
    if usage.gpu_hours < QUOTA or is_quick_test then
      return true
    end
    return false, ("you have used your %d GPU-hours of the last 7 days; one GPU with --for 1h is allowed"):format(QUOTA)
  end,
}
