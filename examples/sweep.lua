-- Submits a job for each point of a grid of parameters, three to a GPU. `cudev jobs` then shows how they do.
--   usage: lua5.4 examples/sweep.lua python train.py

local cudev = require("cudev")

if #arg == 0 then
  io.stderr:write("usage: lua5.4 sweep.lua COMMAND...\n")
  os.exit(2)
end

for _, rate in ipairs({ 0.0001, 0.001, 0.01 }) do
  for _, batch in ipairs({ 64, 256 }) do
    for seed = 1, 2 do
      local command, flags = { table.unpack(arg) }, { "--lr", rate, "--batch", batch, "--seed", seed }
      table.move(flags, 1, #flags, #command + 1, command)
      local id = assert(cudev.submit({ command = command, cap = "1/3", ["for"] = "8h", retries = 1 }))
      print(("job %d: %s"):format(id, table.concat(flags, " ")))
    end
  end
end
