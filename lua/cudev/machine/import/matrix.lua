-- Reads the output of `nvidia-smi topo -m`.

local links = require("cudev.machine.links")
local ranges = require("cudev.util.ranges")
local schema = require("cudev.machine.schema")
local tables = require("cudev.util.tables")

---@class cudev.LinkMatrix
---@field links string[][]
---@field cpus table<integer, string>
---@field numa_nodes table<integer, integer>

local TITLES, LONGEST_LINE = { "CPU Affinity", "NUMA Affinity", "GPU NUMA ID" }, 1 << 16

---@param line string
---@return { gpus: integer, titles: integer }? header
local function read_header(line)
  if not line:find("^%s*GPU0") or line:find("^%s*GPU0%s+X%f[%s\0]") then
    return nil
  end
  local header = { gpus = select(2, line:gsub("GPU%d+", "")), titles = 0 }
  for position, title in ipairs(TITLES) do
    header.titles = line:find((title:gsub(" ", "%%s+"))) and position or header.titles
  end
  return header
end

---@param cells string What follows a row's label.
---@return string[] words The links, to GPUs and then to network cards.
---@return string rest
local function read_links(cells)
  local words, at = {}, 1
  for word, after in cells:gmatch("(%S+)()") do
    word = word == "SOC" and "SYS" or word
    if not links.is_word(word) then
      break
    end
    words[#words + 1], at = word, after
  end
  return words, cells:sub(at)
end

---A cell can be empty. Only tabs then tell which one; with spaces, that would be a guess.
---@param rest string
---@param titles integer
---@return string[]? cells By title; nil if that is ambiguous.
---@return string? stray A word that belongs in no column.
local function read_affinity(rest, titles)
  local words, has_value = {}, false
  for word in rest:gmatch("%S+") do
    words[#words + 1], has_value = word, has_value or word ~= "N/A"
    if #words > titles or word ~= "N/A" and not ranges.parse(word) then
      return nil, word
    end
  end
  if #words == titles or not has_value then
    return has_value and words or {}
  end
  local cpus, node = rest:match("^ ?\t(%S*)\t(%S*)")
  if cpus then
    return { cpus, node }
  end
  return titles == 1 and words or nil
end

---@param paste cudev.Paste
---@param rows { line: integer, words: string[] }[]
---@return string[][]
local function square(paste, rows)
  local matrix = {}
  for a, row in ipairs(rows) do
    if #row.words < #rows or #row.words ~= #rows[1].words then
      paste.refuse(
        row.line,
        "the matrix is ragged: GPU%d has %d links, not %d",
        a - 1,
        #row.words,
        math.max(#rows[1].words, #rows)
      )
    end
    matrix[a] = tables.slice(row.words, 1, #rows)
    for b, word in ipairs(row.words) do
      if (word == "X") ~= (a == b) then
        paste.refuse(
          row.line,
          "the matrix is damaged: GPU%d has %s in column %d, and X belongs in column %d",
          a - 1,
          word,
          b,
          a
        )
      elseif b < a and word ~= matrix[b][a] then
        paste.refuse(
          row.line,
          "the matrix is damaged: GPU%d to GPU%d is %s, but %s the other way",
          a - 1,
          b - 1,
          word,
          matrix[b][a]
        )
      end
    end
  end
  return matrix
end

---@param paste cudev.Paste
---@param result cudev.LinkMatrix
---@param row { line: integer, rest: string }
---@param position integer
---@param titles integer
local function add_affinity(paste, result, row, position, titles)
  local cells, stray = read_affinity(row.rest, titles)
  if stray then
    paste.refuse(row.line, 'the matrix is damaged: "%s" is neither a link nor an affinity', stray:sub(1, 40))
  elseif not cells then
    paste.warn(
      "line %d: the affinity of GPU%d is ambiguous without its tabs, and is left unknown",
      row.line,
      position - 1
    )
  else
    result.cpus[position] = ranges.parse(cells[1] or "") and cells[1] or nil
    result.numa_nodes[position] = math.tointeger(tonumber((cells[2] or ""):match("^%d+$") or ""))
  end
end

---@param paste cudev.Paste
---@return cudev.LinkMatrix? matrix nil if the paste holds none.
return function(paste)
  if not paste.text:find("GPU%d") then
    return nil
  end
  local header, rows, number, last = nil, {}, 0, 0
  for line in paste.text:gmatch("[^\n]*") do
    number = number + 1
    local is_prose = line:find("^%s*GPU%d+%s+%l+%p?%f[%s\0]") or line:find("^%s*GPU%d+%p")
    local index, cells = (is_prose and "" or line):match("^%s*GPU(%d+)(%s.*)$")
    local new_header = not is_prose and read_header(line) or nil
    if (index or new_header) and #line > LONGEST_LINE then
      paste.refuse(number, "the line is longer than %d bytes", LONGEST_LINE)
    elseif new_header and header then
      paste.refuse(number, "the matrix is damaged, or a second one starts here")
    elseif new_header and new_header.gpus > schema.MOST_GPUS then
      paste.refuse(number, "the matrix has %d GPUs, and the limit is %d", new_header.gpus, schema.MOST_GPUS)
    elseif new_header then
      header, last = new_header, number
    elseif index and not header then
      paste.refuse(number, "the matrix has no header line above this row")
    elseif header and index and (tonumber(index) ~= #rows or #rows == header.gpus) then
      paste.refuse(number, "the matrix is damaged: GPU%s is row %d of %d", index:sub(1, 9), #rows + 1, header.gpus)
    elseif index then
      local words, rest = read_links(cells)
      rows[#rows + 1], last = { line = number, words = words, rest = rest }, number
    end
  end
  if not header then
    return nil
  elseif #rows < header.gpus then
    paste.refuse(last, "the matrix is truncated: it has %d of the header's %d GPUs", #rows, header.gpus)
  end
  local result = { cpus = {}, numa_nodes = {} }
  for position, row in ipairs(rows) do
    add_affinity(paste, result, row, position, header.titles)
  end
  result.links = square(paste, rows)
  return result
end
