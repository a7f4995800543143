-- A cap and stream capture, on the fake driver. The modes are 0 (global), 1 (thread-local) and 2 (relaxed).

local capped = require("spec.cap.capped")

local function check(script) return capped.check(capped.account(1024), script) end

describe("the fake driver, with no cap", function()
  it("spoils a capture for an unsafe call, by the modes of the capture and of the thread", function()
    for _, script in ipairs({
      "capture begin 0, capture pool_size = 900, capture end = 901",
      "capture begin 1, take plain 1 = 900, capture end = 901",
      "capture begin 2, take plain 1, capture end",
      "capture mode 2, capture begin 0, capture pool_size, capture end",
      "capture begin_aside, sync = 900, capture end_aside = 901",
      "capture mode 1, capture begin_aside, sync, capture end_aside",
    }) do
      capped.check(nil, "retain 0, " .. script)
    end
  end)
end)

describe("a cap", function()
  for whose, capture in pairs({
    ["its thread's global"] = "capture begin 0, %s, capture end",
    ["its thread's own"] = "capture begin 1, %s, capture end",
    ["another thread's"] = "capture begin_aside, %s, capture end_aside",
  }) do
    it(
      "tells the free memory during " .. whose .. " capture, and leaves the thread's mode",
      function()
        check("retain 0, take async 256, take graph 256, " .. capture:format("used = 768") .. ", capture mode 0 = 0")
      end
    )

    it("makes pools give way during " .. whose .. " capture", function()
      local steps = capture:format("take handle 700, take handle 700 = 2")
      check("retain 0, keep, take async 256, give, take graph 256, " .. steps)
    end)

    it(
      "leaves the program's own unsafe call to spoil " .. whose .. " capture",
      function() check("retain 0, " .. capture:format("take async 1 = 900") .. " = 901, used = 256") end
    )
  end

  it("counts and refuses every kind of memory in a thread that another's capture does not bind", function()
    for kind in ("plain array async pool graph"):gmatch("%S+") do
      local script = "retain 0, capture mode 1, capture begin_aside, take K 800 = 2, take K 512, used = 768, sync, "
        .. "capture end_aside, capture mode 0 = 1"
      check((script:gsub("K", kind)))
    end
  end)
end)
