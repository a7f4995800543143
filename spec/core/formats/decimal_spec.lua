local helper = require("spec.support.helper")

describe("the values of a Matrix Market file", function()
  it("are the nearest doubles, also next to a tie", function()
    local random, words = helper.random(9), { "0", "+1.", "-.5E+1", "1e27", "1e-28", "123456789012345678901" }
    for _ = 1, 20000 do
      local digits = tostring(random(1 << 52)) .. random(0, 9999)
      local cut = digits:sub(1, random(#digits))
      local point = random(0, #cut)
      words[#words + 1] = ("%s.%se%d"):format(cut:sub(1, point), cut:sub(point + 1), random(-30, 30))
      words[#words + 1] = ("-%d.%s"):format((1 << 53) + random(1 << 30), ({ "0", "00", "01", "99" })[random(4)])
    end
    local lines = { "%%MatrixMarket matrix coordinate real general", (#words .. " "):rep(3) }
    for i, word in ipairs(words) do
      lines[#lines + 1] = ("%d %d %s"):format(i, i, word)
    end
    local matrix = assert(helper.backends.replay.open():load_matrix(helper.write(table.concat(lines, "\n"))))
    local wrong = {}
    for i, value in ipairs(matrix:diagonal():table()) do
      if value ~= tonumber(words[i]) + 0.0 then
        table.insert(wrong, words[i])
      end
    end
    assert.same({}, wrong)
  end)
end)
