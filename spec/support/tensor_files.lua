-- Writes safetensors and .npy files for the specs, with none of cudev's code.

local helper = require("spec.support.helper")

local tensor_files = {}

---A safetensors file with any header at all.
function tensor_files.raw(header, data) return helper.write(string.pack("<s8", header) .. data, "x.safetensors") end

---Each tensor is `{ name, type, shape as JSON, bytes }`.
function tensor_files.safetensors(tensors)
  local entries, data = { '"__metadata__":{"format":"pt"}' }, ""
  for _, tensor in ipairs(tensors) do
    local entry = '"%s":{"dtype":"%s","shape":%s,"data_offsets":[%d,%d]}'
    table.insert(entries, 1, entry:format(tensor[1], tensor[2], tensor[3], #data, #data + #tensor[4]))
    data = data .. tensor[4]
  end
  return tensor_files.raw("{" .. table.concat(entries, ",") .. "}", data)
end

---An .npy file of zeros that takes no room on disk.
function tensor_files.sparse_npy(bytes)
  local header = ("{'descr': '<f8', 'fortran_order': False, 'shape': (%d,), }\n"):format(bytes // 8)
  local path = helper.write("\x93NUMPY\1\0" .. string.pack("<s2", header), "zeros.npy")
  assert(helper.run({ "truncate", "-s", "+" .. bytes, path }).status == 0)
  return path
end

---A Python that can import all of these, if there is one.
function tensor_files.python_with(modules)
  for _, python in ipairs({ "python3", "/usr/bin/python3" }) do
    if helper.has_program(python) and helper.run({ python, "-c", "import " .. modules }).status == 0 then
      return python
    end
  end
end

return tensor_files
