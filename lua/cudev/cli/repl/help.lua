-- help(x): the reference's entry for a function, a method, an object or a name.

local reference = require("cudev.cli.reference")
local tables = require("cudev.util.tables")

local help = {}

---@param section cudev.Section
---@return table members Its functions or methods, by name.
local function members_of(section)
  if section.type == "cudev.Lease" then
    return require("cudev.lease").Lease
  end
  return section.type and debug.getregistry()[section.type].methods
    or tables.merge(require("cudev"), require("cudev").pci)
end

---@param entry string[]
---@param section cudev.Section
---@param subject any
---@return boolean
local function is_about(entry, section, subject)
  for whole, name in entry[1]:gmatch("(%a[%w_.]*[.:]([%w_]+))") do
    if subject == whole or subject == name or type(subject) == "function" and members_of(section)[name] == subject then
      return true
    end
  end
  return false
end

---@param entry string[]
---@return string
local function paragraph(entry)
  local lines = { entry[1], "   " }
  for word in entry[2]:gsub("`", ""):gmatch("%S+") do
    lines[#lines + 1] = #lines[#lines] + #word >= 79 and "   " or nil
    lines[#lines] = lines[#lines] .. " " .. word
  end
  return table.concat(lines, "\n")
end

---@param subject any
---@return string
function help.text(subject)
  local meta, found = getmetatable(subject), {}
  local is_overview = subject == nil or subject == require("cudev")
  for _, section in ipairs(reference) do
    local is_its_type = section.type and type(meta) == "table" and meta.__name == section.type
    found[#found + 1] = is_overview and section.title .. "\n    " .. table.concat(tables.pluck(section, 1), "\n    ")
      or nil
    for _, entry in ipairs(section) do
      found[#found + 1] = (is_its_type or is_about(entry, section, subject)) and paragraph(entry) or nil
    end
  end
  return found[1] and table.concat(found, "\n") or "There is no help for that. help() lists everything."
end

---@param subject any
function help.show(subject) print(help.text(subject)) end

return help
