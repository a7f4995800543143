-- Finds nvidia-smi's XML in a paste, and parses it into a tree.

local lxp = require("lxp")

---@class cudev.Element
---@field name string
---@field line integer
---@field id string?
---@field text string
---@field [integer] cudev.Element

local OPEN, CLOSE, DEEPEST = "<nvidia_smi_log", "</nvidia_smi_log>", 32

---@param text string
---@param at integer
---@return integer
local function line_at(text, at) return select(2, text:sub(1, at):gsub("\n", "")) + 1 end

---The parser never sees what comes before the root element, so no DTD is read and no entity can be defined.
---@param paste cudev.Paste
---@return cudev.Element? root nil if the paste holds no dump.
return function(paste)
  local text = paste.text
  local first = text:find(OPEN, 1, true)
  local entity, headless =
    text:find("<!ENTITY", 1, true), not first and (text:find("<gpu id=", 1, true) or text:find("<?xml", 1, true))
  if entity then
    paste.refuse(line_at(text, entity), "it declares an XML entity, which nvidia-smi never does")
  elseif headless then
    paste.refuse(line_at(text, headless), "the dump is truncated, or is not nvidia-smi's: it has no %s>", OPEN)
  end
  if not first then
    return nil
  end
  local _, last = text:find(CLOSE, first, true)
  if not last then
    paste.refuse(line_at(text, #text - 1), "the dump is truncated: it ends before %s", CLOSE)
  elseif text:find(OPEN, last, true) then
    paste.refuse(line_at(text, text:find(OPEN, last, true) or 1), "a second dump starts here; keep one")
  end

  local skipped, open, pieces = line_at(text, first) - 1, { {} }, {}
  local parser = lxp.new({
    StartElement = function(self, name, attributes)
      local element = { name = name, line = self:pos() + skipped, id = attributes.id }
      table.insert(open[#open], element)
      open[#open + 1], pieces = element, {}
      if #open > DEEPEST then
        paste.refuse(element.line, "elements are nested more than %d deep", DEEPEST)
      end
    end,
    CharacterData = function(_, piece) pieces[#pieces + 1] = piece end,
    EndElement = function()
      local element = table.remove(open)
      element.text = not element[1] and table.concat(pieces):match("%S.*") or ""
      element.text, pieces = element.text:match("^.*%S") or "", {}
    end,
  })
  local ok, problem, line = parser:parse(text:sub(first, last))
  if not ok then
    paste.refuse(line + skipped, "the XML is damaged: %s", problem)
  elseif #open > 1 then
    paste.refuse(line_at(text, last or 1), "the XML is damaged: <%s> is never closed", open[#open].name)
  end
  return open[1][1]
end
