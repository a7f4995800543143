local helper = require("spec.support.helper")
local import = require("cudev.machine.import")
local json = require("dkjson")
local tables = require("cudev.util.tables")

local MiB = 1 << 20
local DUMP = helper.read("spec/fixtures/dump.xml")
local MATRIX = "\t\27[4mGPU0\tGPU1\tNIC0\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID\27[0m\n"
  .. "GPU0\t X \tSOC\tPIX\t0-7,16-23\t0\t\tN/A\nGPU1\tSOC\t X \tSYS\t8-15\t1\t\tN/A\n"
  .. "NIC0\tPIX\tSYS\t X \n\nLegend:\n  X = Self\n"

local function imported(text) return import.from_texts({ { name = "paste", text = text } }) end

local function with_spaces(text) return (text:gsub("\t", "    ")) end

local PASTES = {
  function(text) return "user@node:~$ nvidia-smi\n" .. text .. "\nuser@node:~$ " end,
  function(text) return "GPU0 is slow:\n\n```console\n" .. text:gsub("\27", "") .. "\n```\nGPU1, too" end,
  function(text) return "\239\187\191" .. text:gsub("\r?\n", "\r\n") end,
}

describe("cudev import", function()
  it("joins a dump and a matrix, from files or standard input, into a machine that replays", function()
    local result = helper.cudev({ "import", "-", helper.write(MATRIX) }, { stdin = DUMP })
    local machine = json.decode(result.stdout)
    assert.same({
      index = 0,
      uuid = "GPU-00000001-0000-4000-8000-000000000000",
      name = "Made Up & Co 1",
      pci = "0000:3b:00.0",
      minor = 1,
      compute_mode = "exclusive_process",
      memory_total = 1000 * MiB,
      memory_used = 100 * MiB,
      memory_free = 890 * MiB,
      utilization = 7,
      temperature = 44,
      power = 70.25,
      ecc_errors = 3,
      hardware_slowdown = true,
      processes = { { pid = 9, type = "compute" } },
      cpus = "0-7,16-23",
      numa_node = 0,
    }, machine.gpus[1])
    assert.same(
      { "GPU is lost", 12040, { { "X", "SYS" }, { "SYS", "X" } } },
      { machine.gpus[2].error, machine.cuda_driver_version, machine.links }
    )
    assert.equal(0, helper.cudev({ "list", "--machine", helper.write(result.stdout) }).status)
    assert.equal(result.stdout, helper.cudev({ "import", "-" }, { stdin = MATRIX .. DUMP }).stdout)
  end)

  it("gives a matrix alone made-up UUIDs and no readings", function()
    local gpu = imported(MATRIX).gpus[2]
    assert.same({ index = 1, uuid = gpu.uuid, name = "unknown GPU", cpus = "8-15", numa_node = 1 }, gpu)
  end)

  it("gives the same for a paste as for the clean text", function()
    for _, text in ipairs({ DUMP, MATRIX }) do
      for _, paste in ipairs({ with_spaces, table.unpack(PASTES) }) do
        assert.same({ imported(text) }, { imported(paste(text)) })
      end
    end
  end)

  it("leaves unknown, with a warning, an affinity that lost tabs have made ambiguous", function()
    local sparse = MATRIX:gsub("8%-15", "")
    assert.same({ nil, 1 }, { imported(sparse).gpus[2].cpus, imported(sparse).gpus[2].numa_node })
    local result = helper.cudev({ "import", "-" }, { stdin = with_spaces(sparse) })
    local gpus = json.decode(result.stdout).gpus
    assert.same({ "0-7,16-23" }, { gpus[1].cpus, gpus[2].cpus, gpus[2].numa_node })
    assert.matches("warning: .*line 3.*ambiguous", result.stderr)
  end)

  for cause, texts in pairs({
    [":7: the dump is truncated"] = { DUMP:sub(1, 250) },
    [":12: the XML is damaged"] = { (DUMP:gsub("</gpu_util>", "</gpu>")) },
    [':11: <total> is "1000 GB"'] = { (DUMP:gsub("1000 MiB", "1000 GB")) },
    [":2: it declares an XML entity"] = { (DUMP:gsub('SYSTEM "[^"]*"', '[<!ENTITY a "b">]')) },
    ["undefined entity"] = { (DUMP:gsub("&amp;", "&other;")) },
    ["a second dump"] = { DUMP .. DUMP },
    ["uuid is repeated"] = { (DUMP:gsub("GPU%-00000002", "GPU-00000001")) },
    ["1025 GPUs"] = { "<nvidia_smi_log>" .. ("<gpu/>"):rep(1025) .. "</nvidia_smi_log>" },
    ["nested more than"] = { "<nvidia_smi_log>" .. ("<a>"):rep(9999) .. "</nvidia_smi_log>" },
    [":3: the matrix is ragged"] = { (MATRIX:gsub("\tSYS\t8", "\t8")) },
    [':3: the matrix is damaged: "S0C"'] = { (MATRIX:gsub("GPU1\tSOC", "GPU1\tS0C")) },
    [":3: the matrix is damaged: GPU1 to GPU0"] = { (MATRIX:gsub("GPU1\tSOC", "GPU1\tNV1")) },
    [":2: the matrix is truncated"] = { (MATRIX:gsub("\nGPU1.*", "")) },
    ["no header"] = { (MATRIX:gsub("^.-\n", "")) },
    ["disagree on the number of GPUs"] = { DUMP, "\tGPU0\nGPU0\t X \n" },
    ["neither nvidia%-smi"] = { "hello" },
    ["UTF%-16"] = { "\255\254" .. MATRIX:gsub(".", "%0\0") },
    ["16 MiB"] = { DUMP .. (" "):rep(16 * MiB) },
  }) do
    it("refuses with " .. cause, function()
      local result =
        helper.cudev({ "import", tables.map(texts, function(text) return helper.write(text, "paste") end) })
      assert.same({ 2, "" }, { result.status, result.stdout })
      assert.matches("%-paste", result.stderr)
      assert.matches(cause, result.stderr)
    end)
  end

  local with_plain_build = helper.needing("plain-build", not helper.sanitized)
  local GPUS = ("<gpu/>"):rep(1025)
  for cause, body in pairs({
    ["the limit is 1024"] = function() return ("<gpu/>"):rep(2500000) end,
    ["at least 1025 GPUs"] = function() return ("<a>" .. ("x"):rep(33) .. "</a>"):rep(375000) .. GPUS end,
    ["more than 400000 elements"] = function() return ("<a/>"):rep(3750000) .. GPUS end,
    ["more than 64 MIG slices"] = function() return "<gpu><mig_devices>" .. ("<mig_device/>"):rep(1150000) end,
    ["more than 32 deep"] = function() return ("\r\n"):rep(7500000) .. ("<a>"):rep(40) end,
  }) do
    with_plain_build("refuses 15 MB in under 100 MB of memory: " .. cause, function()
      local path = helper.write("<nvidia_smi_log>" .. body() .. "</nvidia_smi_log>")
      -- The limit is on address space, since a child's peak starts from that of this process.
      local result = helper.run({ "sh", "-c", 'ulimit -v 97000 && exec "$@"', "sh", helper.command, "import", path })
      assert.equal(2, result.status)
      assert.matches(cause, result.stderr)
    end)
  end

  local dumps, matrices = helper.shared("nvidia-smi-xml/expected.tsv"), helper.shared("topo/expected.tsv")
  local with_public_files = helper.needing("public-data", dumps and matrices, it)

  with_public_files("gives the expected values for every published dump", function()
    for _, row in ipairs(helper.tsv(dumps)) do
      local text = helper.read(helper.shared("nvidia-smi-xml/" .. row.file))
      local machine = imported(text)
      local gpu = machine.gpus[row.index + 1]
      local function bytes(cell) return tonumber(cell) and cell * MiB end
      assert.same({
        row.name,
        row.uuid,
        tostring(require("cudev").pci.parse(row.pci_bus_id)),
        tonumber(row.minor),
        bytes(row.memory_total_mib),
        bytes(row.memory_free_mib),
        bytes(row.memory_used_mib),
        tonumber(row.gpu_util_pct),
        row.compute_mode:lower(),
        tonumber(row.mig_devices) or 0,
        tonumber(row.processes),
        row.driver_version,
      }, {
        gpu.name,
        gpu.uuid,
        gpu.pci,
        gpu.minor,
        gpu.memory_total,
        gpu.memory_free,
        gpu.memory_used,
        gpu.utilization,
        gpu.compute_mode or "",
        #(gpu.mig or {}),
        gpu.processes and #gpu.processes,
        machine.driver_version or "",
      }, row.file)
      assert.same(machine, (imported(PASTES[row.index % 3 + 1](with_spaces(text)))))
    end
  end)

  with_public_files("gives the expected values for every published matrix, pasted or not", function()
    for _, row in ipairs(helper.tsv(matrices)) do
      local text = helper.read(helper.shared("topo/" .. row.file))
      local machine, warnings = imported(text)
      local function column(key)
        return (table.concat(tables.map(machine.gpus, function(gpu) return gpu[key] or "" end), "/"):gsub("^/*$", ""))
      end
      local cells = table.concat(tables.map(machine.links, function(line) return table.concat(line, ",") end), "/")
      assert.same(
        { row.matrix:gsub("SOC", "SYS"), row.cpu_affinity, row.numa, {} },
        { cells, column("cpus"), column("numa_node"), warnings },
        row.file
      )
      for _, paste in ipairs(PASTES) do
        assert.same(machine, (imported(paste(text))))
      end
      local spaced, doubts = imported(with_spaces(text))
      for position = 1, #doubts do
        machine.gpus[position].numa_node = nil -- only one file has any, in its first rows
      end
      assert.same(machine, spaced)
    end
  end)
end)
