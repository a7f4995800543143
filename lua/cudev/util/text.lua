-- Text from users, drivers and files, made safe for where it goes.

local text = {}

---@param value string
---@return string valid With "?" for each byte that is not UTF-8.
function text.valid(value)
  local parts, at = {}, 1
  while true do
    local _, bad = utf8.len(value, at)
    if not bad then
      return table.concat(parts) .. value:sub(at)
    end
    parts[#parts + 1], at = value:sub(at, bad - 1) .. "?", bad + 1
  end
end

---For a terminal: one line, with "?" for control characters and for those that reorder text.
---@param value any
---@return string
function text.printable(value)
  local valid = text.valid(tostring(value)):gsub("[\0-\31\127]", "?"):gsub("\194[\128-\159]", "?")
  return (valid:gsub("\226\128[\168-\174]", "?"):gsub("\226\129[\166-\169]", "?"))
end

---@param char string
---@return integer columns Two for East Asian scripts and emoji, and for some narrow ones among them.
local function columns_of(char)
  local code = utf8.codepoint(char)
  if code >= 0x2e80 or (code >= 0x1100 and code < 0x1160) or (code >= 0x2600 and code < 0x2800) then
    return 2
  end
  return 1
end

---@param value string Printable.
---@return integer
function text.width(value)
  local columns = #value
  for char in value:gmatch("[\194-\244][\128-\191]*") do
    columns = columns - #char + columns_of(char)
  end
  return columns
end

---@param value any
---@param most integer
---@return string clipped Printable, in at most that many columns; "~" marks a cut.
function text.clip(value, most)
  local printable = text.printable(value)
  if text.width(printable) <= most then
    return printable
  end
  local columns = 0
  for at, char in printable:gmatch("()(" .. utf8.charpattern .. ")") do
    columns = columns + columns_of(char)
    if columns >= most then
      return printable:sub(1, at - 1) .. "~"
    end
  end
  return printable
end

---@param name string
---@return string quoted For a message.
function text.quote(name) return '"' .. text.clip(name, 200) .. '"' end

---@param value any
---@param width integer
---@return string cell Printable, and clipped or padded to that many columns.
function text.cell(value, width)
  local clipped = text.clip(value, width)
  return clipped .. (" "):rep(width - text.width(clipped))
end

---@param word string
---@return string quoted For a POSIX shell.
function text.shell_word(word)
  if word:find("^[%w_,./:=@%%+-]+$") then
    return word
  end
  return "'" .. word:gsub("'", [['\'']]) .. "'"
end

---A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
---@param value string
---@return string cell
function text.csv_cell(value)
  local cell = text.printable(value):gsub("^%s*[=+@-]", "'%0")
  if cell:find('[",;]') then
    return '"' .. cell:gsub('"', '""') .. '"'
  end
  return cell
end

---@param format string
---@param value number?
---@return string figure A dash if it is unknown.
function text.figure(format, value)
  if not value then
    return "-"
  end
  return format:format(value)
end

---@param count integer
---@param noun string
---@return string
function text.count(count, noun)
  if count == 1 then
    return "1 " .. noun
  end
  return ("%d %ss"):format(count, noun)
end

---@param value string
---@return string digest Sixteen hexadecimal digits, by FNV-1a.
function text.digest(value)
  local hash = 0xcbf29ce484222325
  for at = 1, #value do
    hash = (hash ~ value:byte(at)) * 0x100000001b3
  end
  return ("%016x"):format(hash)
end

return text
