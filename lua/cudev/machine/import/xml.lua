-- Finds nvidia-smi's XML in a paste, and parses it into a tree.

local lxp = require("lxp")
local schema = require("cudev.machine.schema")
local text = require("cudev.util.text")

local xml = {}

---@class cudev.Element
---@field name string
---@field line integer
---@field id string?
---@field text string
---@field [integer] cudev.Element

local OPEN, CLOSE = "<nvidia_smi_log", "</nvidia_smi_log>"
local NAME_OPEN, NAME_CLOSE = "<process_name>", "</process_name>"
---16 MiB of what nvidia-smi prints has about 300,000 elements.
local DEEPEST, MOST_ELEMENTS = 32, 400000
local TOO_DEEP = ("elements are nested more than %d deep"):format(DEEPEST)
local SLASH = ("/"):byte()

---@param source string
---@param at integer
---@return integer
local function line_at(source, at)
  local PIECE, line = 1 << 16, 1
  for first = 1, at, PIECE do
    local piece = source:sub(first, math.min(first + PIECE - 1, at))
    if piece:find("\n", 1, true) then
      line = line + select(2, piece:gsub("\n", ""))
    end
  end
  return line
end

---@param paste cudev.Paste
---@return integer? first nil if the paste holds no dump.
---@return integer last
local function locate(paste)
  local source = paste.text
  local first, entity = source:find(OPEN, 1, true), source:find("<!ENTITY", 1, true)
  if entity then
    paste.refuse(line_at(source, entity), "it declares an XML entity, which nvidia-smi never does")
  elseif not first then
    local fragment = source:find("<gpu id=", 1, true) or source:find("<?xml", 1, true)
    if fragment then
      paste.refuse(line_at(source, fragment), "the dump is truncated, or is not nvidia-smi's: it has no %s>", OPEN)
    end
    return nil, 0
  end
  local _, last = source:find(CLOSE, first, true)
  if not last then
    paste.refuse(line_at(source, #source - 1), "the dump is truncated: it ends before %s", CLOSE)
  end
  local second = source:find(OPEN, last, true)
  if second then
    paste.refuse(line_at(source, second), "a second dump starts here; keep one")
  end
  return first, last --[[@as integer]]
end

---@param paste cudev.Paste
---@return string text Without its dump.
function xml.outside(paste)
  local first, last = locate(paste)
  if not first then
    return paste.text
  end
  return paste.text:sub(1, first - 1) .. paste.text:sub(last + 1)
end

---nvidia-smi writes a process's name as it is, so all of it is text, whatever it looks like.
---@param source string
---@param at integer Just after NAME_OPEN.
---@return integer? after Where its closing tag starts.
local function end_of_name(source, at)
  local after = source:find("</", at, true)
  if after and source:sub(after, after + #NAME_CLOSE - 1) == NAME_CLOSE then
    return after
  end
end

local ENDS_OF_NON_TAGS = { ["<!-"] = "-->", ["<!["] = "]]>" }

---Counts tags and builds nothing, so that a dump past a limit is refused before it has cost time or memory.
---@param paste cudev.Paste As it was read.
function xml.check_limits(paste)
  local source, at, last = paste.text, locate(paste)
  local depth, halves, gpus, slices = 0, 0, 0, 0
  while at and at < last do
    local closing, name, after = source:match("^<(/?)([%w_]*)[^<>]*()", at)
    halves = halves + 1
    if closing == "/" then
      depth = depth - 1
    elseif name == "" then
      local ending = ENDS_OF_NON_TAGS[source:sub(at, at + 2)]
      if ending then
        after = source:find(ending, at, true) or last
      end
    else
      if name == "gpu" and depth == 1 then
        gpus, slices = gpus + 1, 0
      elseif name == "mig_device" then
        slices = slices + 1
      end
      if source:byte(after - 1) == SLASH then
        halves = halves + 1
      else
        depth = depth + 1
        if name == "process_name" then
          after = end_of_name(source, after) or after
        end
      end
    end
    if depth >= DEEPEST then
      paste.refuse(line_at(source, at), TOO_DEEP)
    elseif halves > 2 * MOST_ELEMENTS then
      paste.refuse(line_at(source, at), "the dump has more than %d elements, which is the limit", MOST_ELEMENTS)
    elseif gpus > schema.MOST_GPUS then
      paste.refuse(line_at(source, at), "the dump has at least %d GPUs, and the limit is %d", gpus, schema.MOST_GPUS)
    elseif slices > schema.MOST_SLICES then
      paste.refuse(line_at(source, at), "a GPU has more than %d MIG slices, which is the limit", schema.MOST_SLICES)
    end
    at = source:find("<", after, true)
  end
end

local ENTITIES = { ["&amp;"] = true, ["&lt;"] = true, ["&gt;"] = true, ["&quot;"] = true, ["&apos;"] = true }

---@param name string
---@return string
local function escaped(name)
  local safe = name:gsub("&#?%w*;?", function(entity)
    if not ENTITIES[entity] and not entity:find("^&#x?%x+;$") then
      return "&amp;" .. entity:sub(2)
    end
  end)
  return (safe:gsub("[<>]", { ["<"] = "&lt;", [">"] = "&gt;" }):gsub("[\1-\8\11-\31]", "?"))
end

---@param paste cudev.Paste
---@param source string
---@return string source With each process's name as XML wants it.
local function with_names_escaped(paste, source)
  local pieces, done, has_warned = {}, 0, false
  for first in source:gmatch(NAME_OPEN .. "()") do
    local after = first > done and end_of_name(source, first --[[@as integer]])
    if after then
      local name = source:sub(first --[[@as integer]], after - 1)
      if not utf8.len(name) and not has_warned then
        paste.warn('a process name, "%s", is not UTF-8; "?" stands for such bytes', text.clip(name, 40))
        has_warned = true
      end
      table.insert(pieces, source:sub(done + 1, first - 1) .. escaped(text.valid(name)))
      done = after - 1
    end
  end
  table.insert(pieces, source:sub(done + 1))
  return table.concat(pieces)
end

---Expat calls both of these an invalid token.
---@param source string
---@param at integer Where it stopped.
---@return string? cause
local function cause_at(source, at)
  if not utf8.len(source, math.min(at, #source), math.min(at, #source)) then
    return "it has a byte that is not UTF-8"
  elseif source:sub(math.max(at - 40, 1), at - 1):find("&%w*$") then
    return "it has a bare &, which XML writes as &amp;"
  end
end

---The parser never sees what comes before the root element, so no DTD is read and no entity can be defined.
---@param paste cudev.Paste
---@return cudev.Element? root nil if the paste holds no dump.
function xml.parse(paste)
  local first, last = locate(paste)
  if not first then
    return nil
  end
  local skipped, open, pieces = line_at(paste.text, first) - 1, { {} }, {}
  local parser = lxp.new({
    StartElement = function(self, name, attributes)
      local element = { name = name, line = self:pos() + skipped, id = attributes.id, text = "" }
      table.insert(open[#open], element)
      open[#open + 1], pieces = element, {}
      if #open > DEEPEST then
        paste.refuse(element.line, TOO_DEEP)
      end
    end,
    CharacterData = function(_, piece) pieces[#pieces + 1] = piece end,
    EndElement = function()
      local element = table.remove(open)
      if not element[1] then
        local from_first_word = table.concat(pieces):match("%S.*") or ""
        element.text = from_first_word:match("^.*%S") or ""
      end
      pieces = {}
    end,
  })
  local source = with_names_escaped(paste, paste.text:sub(first, last))
  local ok, problem, line, _, at = parser:parse(source)
  if not ok then
    paste.refuse(line + skipped, "the XML is damaged: %s", cause_at(source, at) or problem)
  elseif #open > 1 then
    paste.refuse(line_at(paste.text, last), "the XML is damaged: <%s> is never closed", open[#open].name)
  end
  return open[1][1]
end

return xml
