-- The parsers in Lua. `feed` says whether an input was accepted, and raises if an invariant is broken.

local cudev = require("cudev")
local failure = require("cudev.util.failure")
local files = require("cudev.util.files")
local machine = require("cudev.machine")
local ranges = require("cudev.util.ranges")
local schema = require("cudev.machine.schema")
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")
local units = require("cudev.util.units")

local targets = {}

local function seed(name) return files.read("spec/fuzz/seeds/" .. name) end

---nil for a refusal as bad input. Any other error is a finding.
local function parse(parser, input)
  local ok, result = xpcall(parser, debug.traceback, input)
  if ok then
    return assert(result, "it gave nothing")
  elseif not (failure.is(result) and result.code == "BAD_INPUT" and result.message ~= "") then
    error(tostring(result), 0)
  end
end

local function assert_same(before, after, place)
  if type(before) ~= "table" or type(after) ~= "table" then
    local expected = type(before) == "string" and text.valid(before) or before
    assert(after == expected, ("%s was %s, and is %s once written and read"):format(place, before, after))
    return
  end
  for _, side in ipairs({ before, after }) do
    for key in pairs(side) do
      assert_same(before[key], after[key], place .. "." .. key)
    end
  end
end

---What was accepted can be written as a machine file, read back, replayed and picked from.
local function check_machine(snapshot)
  local dkjson = require("dkjson")
  local checked = schema.check(snapshot)
  assert_same(checked, schema.check((dkjson.decode(machine.encode(snapshot), 1, dkjson.null))), "machine")
  assert(cudev.replay(checked))
  local choice, message, code = cudev.pick({ policy = "topology" })
  assert(choice or code == "NO_MATCH" or code == "NO_DEVICE", message)
  return true
end

targets.machine = {
  seeds = { seed("machine/full.json"), seed("machine/least.json") },
  feed = function(_, path)
    local snapshot = parse(machine.load, path)
    return snapshot and check_machine(snapshot)
  end,
}

---The input is imported alone, and beside an undamaged file of the other kind.
local function importer(seeds, partner)
  local function import(texts)
    local snapshot = parse(require("cudev.machine.import").from_texts, texts)
    return snapshot and check_machine(snapshot)
  end
  return {
    seeds = seeds,
    feed = function(input)
      local damaged = { name = "damaged", text = input }
      import({ damaged, { name = "partner", text = partner } })
      return import({ damaged })
    end,
  }
end

local dump, matrix = seed("xml_import/two-gpus.xml"), seed("link_import/two-gpus.txt")
targets.xml_import = importer({ dump, seed("xml_import/old.xml") }, matrix)
targets.link_import = importer({ matrix, seed("link_import/terminal.txt") }, dump)

local LIST = [[
GPU 0: NVIDIA A100-SXM4-40GB (UUID: GPU-00000001-0000-4000-8000-000000000000)
  MIG 3g.20gb     Device  0: (UUID: MIG-00000003-0000-4000-8000-000000000000)
GPU 1: NVIDIA A100-SXM4-40GB (UUID: GPU-00000002-0000-4000-8000-000000000000)
]]
targets.list_import = importer({ LIST, LIST .. matrix }, dump)

---What was accepted can be shown by list, top and metrics, within their lines and with no control character.
targets.status = {
  seeds = { seed("status/busy.json") },
  feed = function(_, path)
    if not parse(require("cudev.machine.replay").use, path) then
      return false
    end
    local scene = require("cudev.cli.top.watcher").new(1, 1):look(0)
    local shown = { require("cudev.cli.top.view")(scene, 80, 24), require("cudev.cli.listing").gpus(scene.status) }
    assert(#shown[1] <= 24, "top is too high")
    for _, line in ipairs(tables.joined(shown[1], shown[2])) do
      line = line:gsub("\27%[%d+m", "")
      assert(line == text.printable(line) and text.width(line) <= 80, line)
    end
    for _, line in ipairs(require("cudev.lease.metrics")(scene.status)) do
      local bare = line:gsub("\\.", ""):gsub('%a+="[^"%c]*",?', "")
      assert(line:find("^# ") or tonumber(bare:match("^cudev_[%l_]+{?}? (%S+)$")), line)
    end
    return true
  end,
}

---A file of commands gives whole lines of itself, which come back from the store's JSON as they went in.
targets.commands = {
  seeds = { "python train.py --lr 0.1\r\n\r\n# a remark\n  echo 'a  b' \\\\ \n", "3-9,12" },
  feed = function(input, path)
    local dkjson, ids = require("dkjson"), require("cudev.pick.options").job_numbers(input)
    assert(not ids or #ids <= ranges.MOST, "too many numbers")
    local commands = parse(require("cudev.jobs.command_file"), path)
    for _, command in ipairs(commands or {}) do
      local line = command[3]
      assert(input:find(line, 1, true) and not line:find("^[%s#]") and not line:find("[\r\n]"), line)
      assert(dkjson.decode(dkjson.encode(command))[3] == line, "a byte was lost")
    end
    return commands ~= nil
  end,
}

targets.trace = {
  seeds = { 'submit,run,gpus,user,for,priority,share,preempt\r\n0,60,1,"a, b",90,1,1/2,pause\r\n5,1.5,8,c,,,,\r\n' },
  feed = function(_, path)
    local jobs = parse(require("cudev.simulate.trace").read, path)
    for _, job in ipairs(jobs or {}) do
      assert(job.submit >= 0 and job.run >= 0 and job.request.count >= 1 and job.user, job.place)
    end
    return jobs ~= nil
  end,
}

---The input is a header, before as many bytes of data as the seeds describe. What is accepted can be loaded.
targets.safetensors = {
  seeds = { seed("safetensors/checkpoint.json"), seed("safetensors/one.json") },
  feed = function(input, path)
    local DATA_BYTES, file_path = 24, path .. ".safetensors"
    do
      local out <close> = assert(io.open(file_path, "wb"))
      assert(out:write(string.pack("<s8", input), ("\1"):rep(DATA_BYTES)))
    end
    local file <close> = assert(require("cudev.core").open_file(file_path))
    local list = parse(function() return require("cudev.compute.tensors").list(file_path, file) or {} end)
    assert(cudev.backend() == "replay" or cudev.replay("pcie-8"))
    for _, tensor in ipairs(list or {}) do
      local array <close>, message, code = assert(cudev.manager()):load(file_path, tensor.name)
      if array then
        assert(#array == tensor.count and #array <= DATA_BYTES, "it has other elements than the file")
        local is_widened = array.dtype ~= tensor.type:lower()
        assert(is_widened or array:bytes():find("^\1*$"), "it was not read from the data")
      else
        assert(code == "BAD_INPUT" and message:find("does not read"), message)
      end
    end
    return list ~= nil
  end,
}

local function reads(reader, value, holds)
  local result, cause = reader(value)
  assert(result == nil and type(cause) == "string" or result and holds(result), "the result is not sound")
  return result ~= nil
end

local function is_size(bytes)
  return math.type(bytes) == "integer" and bytes >= 0 and units.size(bytes) == bytes and units.format_size(bytes)
end

local function is_duration(seconds)
  return seconds >= 0 and units.duration(seconds) == seconds and units.format_duration(seconds)
end

local function is_capability(sm) return units.capability(units.format_capability(sm)) == sm end

targets.units = {
  seeds = { "20GiB", " 1.5 gb", "512M", "1024", "7PiB", "90s", "0.25h", "250 ms", "forever", "8.6", "sm_90a", "0-3,7" },
  feed = function(input)
    local numbers = ranges.parse(input)
    local accepted = numbers ~= nil
    if numbers then
      assert(table.concat(ranges.parse(ranges.format(numbers)), ",") == table.concat(numbers, ","), "the list changes")
    end
    for _, value in ipairs({ input, tonumber(input) }) do
      accepted = reads(units.size, value, is_size) or accepted
      accepted = reads(units.duration, value, is_duration) or accepted
      accepted = reads(units.capability, value, is_capability) or accepted
    end
    return accepted
  end,
}

local function is_time(time) return time >= -(1 << 40) and os.date("%c", math.floor(time)) end

targets.times = {
  seeds = { "2027-01-09 18:00", "2026-01-31", "18:00:30", "1d2h30m", "2-48:00:00" },
  feed = function(input)
    local times = require("cudev.util.times")
    local is_coming, is_past = reads(times.coming, input, is_time), reads(times.past, input, is_time)
    return reads(units.duration, input, is_duration) or is_coming or is_past
  end,
}

return targets
