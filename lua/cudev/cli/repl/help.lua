-- help(x): the reference's entry for a function, a method, an object or a name.

local reference = require("cudev.cli.reference")
local tables = require("cudev.util.tables")

local help = {}

---@param section cudev.Section
---@return table members Its functions or methods, by name.
local function members_of(section)
  if section.type == "cudev.Lease" then
    return require("cudev.lease").Lease
  elseif section.type then
    return debug.getregistry()[section.type].methods
  end
  return tables.merge(require("cudev"), require("cudev").pci)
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
    if #lines[#lines] + #word >= 79 then
      lines[#lines + 1] = "   "
    end
    lines[#lines] = lines[#lines] .. " " .. word
  end
  return table.concat(lines, "\n")
end

---@param subject any
---@return string? paragraph If it names a device attribute, in cudev's way or CUDA's.
local function about_attribute(subject)
  local core = require("cudev.core")
  local number = type(subject) == "string" and core.encode_attribute(subject, 0)
  local name = number
    and tables.find(core.attribute_names(), function(each) return core.encode_attribute(each, 0) == number end)
  if name then
    return paragraph({ ('dev:attr("%s")'):format(name), require("cudev.cli.reference.attributes")(name) })
  end
end

---@param subject any
---@return string
function help.text(subject)
  local meta, found = getmetatable(subject), { about_attribute(subject) }
  local is_overview = subject == nil or subject == require("cudev")
  for _, section in ipairs(reference) do
    local is_its_type = section.type and type(meta) == "table" and meta.__name == section.type
    if is_overview then
      found[#found + 1] = section.title .. "\n    " .. table.concat(tables.pluck(section, 1), "\n    ")
    end
    for _, entry in ipairs(section) do
      if is_its_type or is_about(entry, section, subject) then
        found[#found + 1] = paragraph(entry)
      end
    end
  end
  if #found == 0 then
    return "There is no help for that. help() lists everything."
  end
  return table.concat(found, "\n")
end

---@param subject any
function help.show(subject) print(help.text(subject)) end

return help
