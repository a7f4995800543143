-- A real IPython kernel under `cudev run`, through spec/cap/notebook.py.

local helper = require("spec.support.helper")
local tables = require("cudev.util.tables")

local Notebook = {}
Notebook.__index = Notebook

---The interpreter that has ipykernel, if one has.
Notebook.python = tables.find({ "python3", "/usr/bin/python3" }, function(python)
  local code = "import importlib.util as u; assert u.find_spec('ipykernel') and u.find_spec('jupyter_client')"
  return helper.run({ "sh", "-c", '"$0" -c "$1"', python, code }).status == 0
end)

---`variables` are the job's alone.
function Notebook.start(d, flags, variables)
  local cells = d:write("cells")
  local words = { "env", "HOME=" .. d.folder, variables or {}, Notebook.python, helper.root .. "/spec/cap/notebook.py" }
  local self =
    setmetatable({ cells = cells, read = 0, child = d:start({ "run", flags, "--", words, cells }) }, Notebook)
  self:await("ready\n")
  return self
end

function Notebook:send(line)
  local file <close> = assert(io.open(self.cells, "a"))
  file:write(line .. "\n")
end

---Waits for that pattern in what it has shown since the last wait, and gives its capture.
function Notebook:await(pattern)
  local has_come, found = pcall(helper.await, function()
    local _, last, capture = self.child:output():find(pattern, self.read + 1)
    self.read = last or self.read
    return last and (capture or true)
  end, 60)
  assert(has_come, ("the notebook never showed '%s':\n%s%s"):format(pattern, self.child:output()))
  return found
end

---Standard error reaches a notebook by a thread of its own, so it may come after the cell's value.
function Notebook:await_anywhere(pattern)
  helper.await(function() return self.child:output():find(pattern) end)
end

---Runs a cell that ends with an expression, and gives its value or the name of its error.
function Notebook:value(cell)
  self:send(cell)
  return self:await("%f[^\n]([%w.+-]+)\n")
end

function Notebook:quit()
  self:send("quit")
  return self.child:wait().status
end

function Notebook:__close() local _ <close> = self.child end

return Notebook
