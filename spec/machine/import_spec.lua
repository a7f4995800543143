local helper = require("spec.support.helper")
local import = require("cudev.machine.import")
local json = require("dkjson")
local tables = require("cudev.util.tables")

local MiB = 1 << 20
local DUMP = helper.read("spec/fixtures/dump.xml")
local MATRIX = "\t\27[4mGPU0\tGPU1\tNIC0\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID\27[0m\n"
  .. "GPU0\t X \tSOC\tPIX\t0-7,16-23\t0\t\tN/A\nGPU1\tSOC\t X \tSYS\t8-15\t1\t\tN/A\n"
  .. "NIC0\tPIX\tSYS\t X \n\nLegend:\n  X = Self\n"

local P2P = " \tGPU0\tGPU1\t\n GPU0\tX\tCNS\t\n GPU1\tCNS\tX\t\n\nLegend:\n  OK   = Status Ok\n"
local LIST = [[
GPU 0: Made Up & Co 1 (UUID: GPU-00000001-0000-4000-8000-000000000000)
  MIG 1c.3g.20gb  Device  0: (UUID: MIG-0000000a-0000-4000-8000-000000000000)
  MIG 2c.3g.20gb  Device  1: (UUID: MIG-0000000b-0000-4000-8000-000000000000)
GPU 1: Made Up 2 (UUID: GPU-00000002-0000-4000-8000-000000000000)
]]

---DUMP with more in its first GPU.
local function dump_with(elements)
  return (DUMP:gsub("<minor_number>", function(tag) return elements .. tag end))
end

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
      processes = { { pid = 9, type = "compute", graphics = true } },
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
    for _, text in ipairs({ DUMP, MATRIX, LIST }) do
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

  it("keeps everything where only a network card's cells are joined, clipped or lost", function()
    for _, cells in ipairs({ "SOCPIX\t0-7", "SOC\tPI\t0-7", "SOC\t0-7", "SOC\tPIX0-7" }) do
      assert.same({ imported(MATRIX) }, { imported((MATRIX:gsub("SOC\tPIX\t0%-7", cells))) }, cells)
    end
  end)

  it("keeps the links at any width of clipping or wrapping, and warns of each affinity that it loses", function()
    local whole = imported(MATRIX)
    local plain = MATRIX:gsub("\27%[%dm", "")
      :gsub("([^\t\n]*)\t", function(cell) return cell .. (" "):rep(8 - #cell % 8) end)
    for width = 24, 90 do
      local clipped = plain:gsub("[^\n]+", function(line) return line:sub(1, width) end)
      local wrapped = plain:gsub(
        "[^\n]+",
        function(line) return (line:gsub(("."):rep(width), "%0\n"):gsub("\n$", "")) end
      )
      for _, text in ipairs({ clipped, wrapped }) do
        local machine, warnings = imported(text)
        assert.same(whole.links, machine.links)
        for position, gpu in ipairs(machine.gpus) do
          local sound = whole.gpus[position]
          if gpu.cpus or gpu.numa_node then
            assert.same({ sound.cpus, sound.numa_node }, { gpu.cpus, gpu.numa_node or sound.numa_node }, text)
          else
            local said = table.concat(warnings)
            assert.is_truthy(said:find("affinity of GPU" .. gpu.index) or said:find("has no CPU Affinity"), text)
          end
        end
      end
    end
    assert.same({ whole, {} }, { imported((plain:gsub("0%-7", "\n0-7"):gsub("NUMA Aff", "NUMA\nAff"))) })
  end)

  it("reads a matrix or a list that is quoted or labelled by srun, and a matrix after words about its GPUs", function()
    for _, text in ipairs({ MATRIX, LIST }) do
      for _, prefix in ipairs({ "> ", " 0: " }) do
        assert.same({ imported(text) }, { imported((text:gsub("[^\n]+", prefix .. "%0"))) }, prefix)
      end
    end
    assert.same({ imported(MATRIX) }, { imported("GPU0 A1\nGPU1 A1\n\n" .. MATRIX) })
  end)

  it("takes no NUMA node for a CPU where the line is clipped", function()
    local machine, warnings = imported("      GPU0  CPU Affinity\nGPU0  X                0\n")
    assert.is_nil(machine.gpus[1].cpus)
    assert.matches("one number", warnings[1])
  end)

  it("joins a list's wrapped lines, and warns of each GPU that it lacks", function()
    for width = 42, 80 do
      assert.same({ imported(LIST) }, { imported((LIST:gsub(("[^\n]"):rep(width), "%0\n"))) }, width)
    end
    assert.same({ imported(LIST) }, { imported("```" .. LIST) })
    assert.matches("line 4: GPU 1 is missing", select(2, imported((LIST:gsub("GPU 1", "GPU 2"))))[1])
    assert.matches("line 4: it names a GPU with no UUID", select(2, imported((LIST:gsub("Up 2.*", ""))))[1])
  end)

  it("passes over a table of peer access, before or after the matrix", function()
    for _, text in ipairs({ MATRIX .. "\n" .. P2P, P2P .. MATRIX }) do
      local machine, warnings = imported(text)
      assert.same(imported(MATRIX), machine)
      assert.matches("topo %-p2p", warnings[1])
    end
  end)

  it("takes the CPU's node from a Grace's list of nodes, and warns of a run of them", function()
    local grace = imported((MATRIX:gsub("\t0\t\tN/A", "\t0,2-9\t\t2"):gsub("\t1\t", "\t1,10-17\t")))
    assert.same({ 0, 1, "numa" }, { grace.gpus[1].numa_node, grace.gpus[2].numa_node, grace.gpus[1].memory_kind })
    local machine, warnings = imported((MATRIX:gsub("\t0\t", "\t0-1\t")))
    assert.is_nil(machine.gpus[1].numa_node)
    assert.matches("line 2: GPU0 .* 0%-1", warnings[1])
  end)

  it("reads the versions under the tags of driver 610", function()
    local tags = "<kmd_version>612.3.01</kmd_version><cuda_umd_version>13.3</cuda_umd_version>"
    local machine =
      imported((DUMP:gsub("<driver_version>550.1", tags .. "<driver_version>Deprecated"):gsub("12%.4", "-")))
    assert.same({ "612.3.01", 13030 }, { machine.driver_version, machine.cuda_driver_version })
  end)

  it("reads what the driver asks for, the fabric's health, and who manages the memory", function()
    local function fabric(rest) return "<fabric><state>Completed</state>" .. rest .. "</fabric>" end
    for elements, expected in pairs({
      ["<gpu_recovery_action>Reboot</gpu_recovery_action>"] = { recovery_action = "reboot" },
      ["<gpu_recovery_action>Drain and Reset</gpu_recovery_action>"] = { recovery_action = "drain_and_reset" },
      ["<gpu_recovery_action>Sing</gpu_recovery_action>"] = { recovery_action = "other" },
      ["<gpu_reset_status><reset_required>Yes</reset_required></gpu_reset_status>"] = { recovery_action = "reset" },
      [fabric("<health><summary>Unhealthy</summary></health>")] = { fabric_unhealthy = true },
      [fabric("<health><route_unhealthy>True</route_unhealthy></health>")] = { fabric_unhealthy = true },
      [fabric("<status>Insufficient Resources</status>")] = { fabric_unhealthy = true },
      [fabric("<status>Success</status>")] = { fabric_unhealthy = false },
      ["<fabric><state>In Progress</state><status>N/A</status></fabric>"] = {},
      ["<driver_model><current_dm>WDDM</current_dm></driver_model>"] = { memory_kind = "windows" },
      ["<addressing_mode>ATS</addressing_mode><c2c_mode>Enabled</c2c_mode>"] = { memory_kind = "numa" },
    }) do
      assert.same(tables.merge(imported(DUMP).gpus[1], expected), imported(dump_with(elements)).gpus[1], elements)
    end
  end)

  it("reads a Jetson, whose GPU is on no bus and has no memory of its own", function()
    local bare = "0000000c-0000-4000-8000-000000000000"
    local orin = ('<gpu id="N/A"><product_name>Orin (nvgpu)</product_name><uuid>%s</uuid></gpu>'):format(bare)
    local machine, warnings = imported("<nvidia_smi_log>" .. orin .. "<gpu><uuid>DLA-1</uuid></gpu></nvidia_smi_log>")
    assert.same({ { index = 0, uuid = "GPU-" .. bare, name = "Orin (nvgpu)", memory_kind = "host" } }, machine.gpus)
    assert.matches("is the host's", warnings[1])
    assert.same(machine, (imported(("GPU 0: Orin (nvgpu) (UUID: %s)"):format(bare))))
  end)

  it("reads a process's name as nvidia-smi wrote it, escaped or not", function()
    for written, name in pairs({
      ["R&D/a.out"] = "R&D/a.out",
      ["a &amp; b &x; &#65;"] = "a & b &x; A",
      ["sh <defunct>"] = "sh <defunct>",
      ["caf\233\1"] = "caf??",
    }) do
      local processes = ("<process_info><process_name>%s</process_name></process_info>"):format(written):rep(40)
      local machine, warnings = imported(dump_with("<processes>" .. processes .. "</processes>"))
      assert.same({ name, name == "caf??" }, { machine.gpus[1].processes[40].name, #warnings == 1 })
    end
  end)

  it("takes names and UUIDs from nvidia-smi -L, alone or beside a matrix", function()
    for _, text in ipairs({ LIST, MATRIX .. LIST }) do
      local machine = imported(text)
      assert.same({ "Made Up 2", "2c.3g.20gb" }, { machine.gpus[2].name, machine.gpus[1].mig[2].name })
      assert.matches("^MIG%-0000000b", machine.gpus[1].mig[2].uuid)
      assert.is_nil(machine.description)
    end
    local machine, warnings = imported(LIST:sub(1, -12))
    assert.same({ "Made Up 2", "GPU-fa4e" }, { machine.gpus[2].name, machine.gpus[2].uuid:sub(1, 8) })
    assert.matches("line 4: its UUID is clipped", warnings[1])
  end)

  it("makes a dump's slices choosable with it, and warns without it or where it does not fit", function()
    local slice =
      "<mig_device><gpu_instance_id>2</gpu_instance_id><compute_instance_id>%d</compute_instance_id></mig_device>"
    local dump = dump_with("<mig_devices>" .. slice:format(0) .. slice:format(1) .. "</mig_devices>")
    assert.matches("add the output of nvidia%-smi %-L", select(2, imported(dump))[1])
    local machine, warnings = imported(dump .. LIST)
    helper.use(machine)
    local chosen = require("cudev").pick().gpus[1]
    assert.same({ {}, "1c.3g.20gb", 2 }, { warnings, chosen.name, #chosen.pool })
    for cause, list in pairs({
      ["another UUID"] = LIST:gsub("00000002", "00000003"),
      ["1 MIG slices, not 2"] = LIST:gsub("  MIG 1c[^\n]*", ""),
      ["1 GPUs, not 2"] = LIST:gsub("GPU 1.*", ""),
    }) do
      machine, warnings = imported(dump .. list)
      assert.same(imported(dump), machine)
      assert.matches(cause, warnings[1])
    end
  end)

  for form, text in pairs({
    ["plain table"] = "+------+\n| NVIDIA-SMI 550.1    Driver Version: 550.1 |\n",
    ["text of nvidia%-smi %-q"] = "==============NVSMI LOG==============\n\nGPU 00000000:3B:00.0\n",
    ["CSV"] = "name, memory.total [MiB]\nMade Up, 1000 MiB\n",
  }) do
    it("names the " .. form .. " and the command to run instead, alone or beside a matrix", function()
      local result, advice = helper.cudev({ "import", "-" }, { stdin = text }), form .. ".*run nvidia%-smi %-q %-x"
      assert.equal(2, result.status)
      assert.matches(advice, result.stderr)
      local machine, warnings = imported(text .. MATRIX)
      assert.same(imported(MATRIX), machine)
      assert.matches(advice, warnings[1])
    end)
  end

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
    [":3: the matrix is ragged"] = { (MATRIX:gsub(" X \tSYS\t8", "8")) },
    [':2: the matrix is damaged: "NV120'] = { (MATRIX:gsub("SOC\tPIX\t0", "NV120")) },
    [":8: the matrix is damaged, or a second"] = { MATRIX .. MATRIX },
    [":7: the XML is damaged: it has a bare &"] = { (DUMP:gsub("&amp;", "&")) },
    [":7: the XML is damaged: it has a byte that is not UTF%-8"] = { (DUMP:gsub("Co 1", "Caf\233 1")) },
    ["topo %-p2p, which cannot be read; run nvidia%-smi topo %-m"] = { P2P },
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
      local NO_AFFINITY = "has no CPU Affinity"
      local said = tables.map(warnings, function(warning) return warning:match(NO_AFFINITY) or warning end)
      assert.same(
        { row.matrix:gsub("SOC", "SYS"), row.cpu_affinity, row.numa, text:find("Affinity") and {} or { NO_AFFINITY } },
        { cells, column("cpus"), column("numa_node"), said },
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
