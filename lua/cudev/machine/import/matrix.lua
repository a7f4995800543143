-- Reads the output of `nvidia-smi topo -m`. The links between GPUs must be whole, and agree both ways; of the cells
-- beyond them, it keeps what is sure.

local cpus = require("cudev.machine.cpus")
local links = require("cudev.machine.links")
local ranges = require("cudev.util.ranges")
local schema = require("cudev.machine.schema")
local tables = require("cudev.util.tables")

---@class cudev.LinkMatrix
---@field links string[][]
---@field gpus table[] What it says of each GPU.

---A table of GPUs against GPUs, with its wrapped lines joined.
---@class cudev.Grid
---@field line integer
---@field header string
---@field rows { line: integer, index: string, cells: string, is_wrapped: boolean? }[]

local TITLES, LONGEST_LINE = { "CPUAffinity", "NUMAAffinity", "GPUNUMAID" }, 1 << 16
local PCIE_WORDS = { X = "X", PIX = "PIX", PXB = "PXB", PHB = "PHB", NODE = "NODE", SYS = "SYS", SOC = "SYS" }
local P2P_WORDS = tables.set({ "OK", "CNS", "GNS", "TNS", "NS", "DR", "U" })

---Cells that have run together, as in NODEPIX, can still be told apart.
---@param cells string
---@param at integer
---@return string? word
---@return integer after
local function next_link(cells, at)
  local first = cells:match("^%s*()", at)
  local nvlink, after = cells:match("^(NV%d+)%f[^%d,-]()", first)
  if nvlink and links.is_word(nvlink) then
    return nvlink, after
  end
  for length = 1, #"NODE" do
    local word = PCIE_WORDS[cells:sub(first, first + length - 1)]
    if word then
      return word, first + length
    end
  end
  return nil, at
end

---@param line string
---@return string? index
---@return string cells
local function as_row(line)
  local index, cells = line:match("^%s*GPU(%d+)(%s.*)$")
  local is_prose = index and cells:find("^%s+%l+%p?%f[%s\0]")
  if not index or is_prose then
    return nil, ""
  end
  return index, cells
end

---@param line string
---@return boolean
local function is_header(line)
  local rest = line:match("^%s*GPU0(.*)")
  return rest ~= nil and not (rest:find("^%s+X") or rest:find("^%p") or rest:find("^%s+%l+%p?%f[%s\0]"))
end

---@param line string
---@return boolean is Whether it holds only what the end of a row could.
local function is_end_of_row(line)
  return line:find("%S") ~= nil and not line:find("[^%s%u%d,/-]") and not line:find("^%s*[GN][PI][UC]%d")
end

---@param line string
---@return string line Without the marks of a quotation, or the task's number that `srun -l` puts first.
local function unquoted(line) return line:match("^>[> ]*(\t?GPU%d.*)") or line:match("^ *%d+: (%s*GPU%d.*)") or line end

---@param paste cudev.Paste
---@return cudev.Grid[]
local function find_grids(paste)
  local grids, number, joined_to = {}, 0, -1
  for quoted in paste.text:gmatch("[^\n]*") do
    local line = unquoted(quoted)
    number = number + 1
    local grid, index, cells = grids[#grids], as_row(line)
    local row = grid and grid.rows[#grid.rows]
    local follows = joined_to == number - 1
    if #line > LONGEST_LINE and (index or is_header(line)) then
      paste.refuse(number, "the line is longer than %d bytes", LONGEST_LINE)
    elseif is_header(line) then
      grids[#grids + 1], joined_to = { line = number, header = line, rows = {} }, number
    elseif follows and not row and line:find("%S") and not next_link(cells, 1) then
      grid.header, joined_to = grid.header .. " " .. line, number
    elseif index and not grid then
      paste.refuse(number, "the matrix has no header line above this row")
    elseif index then
      grid.rows[#grid.rows + 1], joined_to = { line = number, index = index, cells = cells }, number
    elseif follows and row and is_end_of_row(line) then
      row.cells, row.is_wrapped, joined_to = row.cells .. " " .. line, true, number
    end
    if grid and (#grid.header > LONGEST_LINE or (row and #row.cells > LONGEST_LINE)) then
      paste.refuse(number, "the line, with those that it is wrapped from, is longer than %d bytes", LONGEST_LINE)
    end
  end
  -- Words such as "GPU0 RTX 3090" look like a header, and have no rows.
  local with_rows = tables.filter(grids, function(grid) return grid.rows[1] end)
  if with_rows[1] then
    return with_rows
  end
  return grids
end

---@param grid cudev.Grid
---@param is_alone boolean
---@return boolean is Whether it is from `nvidia-smi topo -p2p`. For one GPU, that differs only in having no titles.
local function is_p2p(grid, is_alone)
  if not grid.rows[1] then
    return false
  elseif not is_alone and grid.header:find("^%s*GPU0%s*$") then
    return true
  end
  return P2P_WORDS[grid.rows[1].cells:match("^%s*X%s+(%u+)")] == true
end

---@param paste cudev.Paste
---@param grid cudev.Grid
local function check_rows(paste, grid)
  local count, last = select(2, grid.header:gsub("GPU%d+", "")), grid.line
  if count > schema.MOST_GPUS then
    paste.refuse(grid.line, "the matrix has %d GPUs, and the limit is %d", count, schema.MOST_GPUS)
  end
  for position, row in ipairs(grid.rows) do
    if tonumber(row.index) ~= position - 1 or position > count then
      paste.refuse(row.line, "the matrix is damaged: GPU%s is row %d of %d", row.index:sub(1, 9), position, count)
    end
    last = row.line
  end
  if #grid.rows < count then
    paste.refuse(last, "the matrix is truncated: it has %d of the header's %d GPUs", #grid.rows, count)
  end
end

---@param paste cudev.Paste
---@param grid cudev.Grid
---@param above string[][] The links of the rows before it.
---@return string[] words Of the next row, to each GPU.
---@return string rest
local function read_links(paste, grid, above)
  local a = #above + 1
  local row, words, at = grid.rows[a], {}, 1
  for b = 1, #grid.rows do
    local word, after = next_link(row.cells, at)
    local stray = not word and row.cells:match("^%s*(%a%S*)", at)
    if stray and stray ~= "N/A" then
      paste.refuse(row.line, 'the matrix is damaged: "%s" is not a link', stray:sub(1, 40))
    elseif not word then
      paste.refuse(row.line, "the matrix is ragged: GPU%d has %d links, not %d", a - 1, b - 1, #grid.rows)
    elseif (word == "X") ~= (a == b) then
      local misplaced = "the matrix is damaged: GPU%d has %s in column %d, and X belongs in column %d"
      paste.refuse(row.line, misplaced, a - 1, word, b, a)
    elseif b < a and word ~= above[b][a] then
      local unequal = "the matrix is damaged: GPU%d to GPU%d is %s, but %s the other way"
      paste.refuse(row.line, unequal, a - 1, b - 1, word, above[b][a])
    end
    words[b], at = word, after
  end
  return words, row.cells:sub(at)
end

---@param rest string What follows a row's links to GPUs.
---@return string rest Without its links to network cards, whole or clipped, which a machine file has no place for.
local function without_cards(rest)
  local at = 1
  while true do
    local word, after = next_link(rest, at)
    if not word then
      after = rest:match("^%s*%u[%u%d]*%f[%s\0]()", at)
    end
    if not after then
      return rest:sub(at)
    end
    at = after
  end
end

---@param word string?
---@return integer[]? numbers nil unless it is a rising list.
local function numbers_in(word)
  local numbers = ranges.parse(word or "")
  if not numbers then
    return nil
  end
  for i = 2, #numbers do
    if numbers[i] <= numbers[i - 1] then
      return nil
    end
  end
  return numbers
end

---A cell can be empty. Only tabs then tell which one; with spaces, that would be a guess.
---@param rest string
---@param titles integer
---@param is_wrapped boolean?
---@return string[]? cells By title.
---@return string? doubt Why they cannot be told.
local function read_affinity(rest, titles, is_wrapped)
  local words, has_value = {}, false
  for word in rest:gmatch("%S+") do
    words[#words + 1], has_value = word, has_value or word ~= "N/A"
    if word ~= "N/A" and not numbers_in(word) then
      return nil, ('is damaged ("%s")'):format(word:sub(1, 40))
    end
  end
  if #words > titles and has_value then
    return nil, "has more cells than the header has titles"
  elseif #words == 0 and titles > 0 and not rest:find("\t") then
    return nil, "is missing, as from a clipped line"
  elseif titles == 1 and rest:find("^ *%d+ *$") then
    return nil, "is one number, which in a clipped line may be a NUMA node"
  elseif #words == titles or not has_value then
    return words
  end
  local near, node = rest:match("^ ?\t(%S*)\t(%S*)")
  if near and not is_wrapped then
    return { near, node }
  end
  return nil, "is ambiguous without its tabs, or clipped"
end

---@param paste cudev.Paste
---@param row { line: integer, index: string, is_wrapped: boolean? }
---@param rest string
---@param titles integer
---@return table fields
local function affinity_of(paste, row, rest, titles)
  local cells, doubt = read_affinity(without_cards(rest), titles, row.is_wrapped)
  if not cells then
    paste.warn("line %d: the affinity of GPU%s %s, and is left unknown", row.line, row.index, doubt)
    return {}
  end
  local fields, nodes = {}, numbers_in(cells[2])
  if numbers_in(cells[1]) then
    fields.cpus = cells[1]
  end
  if nodes then
    fields.numa_node = cpus.home_node(nodes)
    if not fields.numa_node then
      paste.warn(
        "line %d: GPU%s is as near to each of the NUMA nodes %s, so it gets none",
        row.line,
        row.index,
        cells[2]
      )
    end
  end
  if numbers_in(cells[3]) then
    fields.memory_kind = "numa"
  end
  return fields
end

---@param paste cudev.Paste
---@param grid cudev.Grid
---@return cudev.LinkMatrix
local function read_grid(paste, grid)
  check_rows(paste, grid)
  local matrix, titles, header = { links = {}, gpus = {} }, 0, grid.header:gsub("%s+", "")
  for position, title in ipairs(TITLES) do
    if header:find(title, 1, true) then
      titles = position
    end
  end
  if titles == 0 then
    paste.warn("line %d: the header has no CPU Affinity, so the CPUs near each GPU are left unknown", grid.line)
  end
  for position, row in ipairs(grid.rows) do
    local words, rest = read_links(paste, grid, matrix.links)
    matrix.links[position], matrix.gpus[position] = words, affinity_of(paste, row, rest, titles)
  end
  return matrix
end

---@param paste cudev.Paste
---@return cudev.LinkMatrix? matrix nil if the paste holds none.
return function(paste)
  if not paste.text:find("GPU%d") then
    return nil
  end
  local grids, matrix = find_grids(paste), nil
  for _, grid in ipairs(grids) do
    if is_p2p(grid, #grids == 1) then
      paste.pass_over("a table from nvidia-smi topo -p2p", "nvidia-smi topo -m")
    elseif matrix then
      paste.refuse(grid.line, "the matrix is damaged, or a second one starts here")
    else
      matrix = read_grid(paste, grid)
    end
  end
  return matrix
end
