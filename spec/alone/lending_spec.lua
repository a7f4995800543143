-- A real IPython kernel that lends this machine's own GPU.

local Desk = require("spec.support.desk")
local Notebook = require("spec.support.notebook")
local helper = require("spec.support.helper")

-- Fits a line to points until it is told to stop.
local TRAINING = [[
import os, torch
points, model = torch.randn(1 << 18, 1024, device="cuda"), torch.nn.Linear(1024, 1).cuda()
wanted, optimizer, steps = points.mean(1, keepdim=True), torch.optim.SGD(model.parameters(), 0.1), 0
while steps < 200 or not os.path.exists("stop"):
    optimizer.zero_grad()
    loss = (model(points) - wanted).square().mean()
    loss.backward()
    optimizer.step()
    steps += loss.isfinite().item()
    open("steps", "a").write("\n")
print("fitted" if loss.item() < 1e-6 else loss.item())
]]

-- For each framework: a cell that makes a tensor, and one that tells whether that is unchanged.
local CELLS = {
  {
    "import torch; a = torch.arange(1 << 29, dtype=torch.int32, device='cuda'); a[-1].item()",
    "torch.equal(a, torch.arange(1 << 29, dtype=torch.int32, device='cuda'))",
  },
  {
    "import cupy; b = cupy.arange(1 << 29, dtype='int32'); int(b[-1])",
    "bool((b == cupy.arange(1 << 29, dtype='int32')).all())",
  },
  {
    "import jax.numpy as jnp; c = jnp.arange(1 << 29, dtype='int32'); int(c[-1])",
    "bool((c == jnp.arange(1 << 29, dtype='int32')).all())",
  },
}

describe("on a real GPU #heavy", function()
  local has_frameworks = helper.has_gpu
    and helper.has_python_module("torch")
    and helper.has_python_module("cupy")
    and helper.has_python_module("jax")
  local with_kernel = helper.needing("ipykernel", Notebook.python)
  local it = helper.needing("gpu", helper.has_gpu, helper.needing("pytorch", has_frameworks, with_kernel))

  it("a notebook lends it to a training, runs plain Python asleep, and reads its tensors back", function()
    local d <close> = Desk.new(helper.backends.cuda)
    local gpus = { "--gpus", d:cudev({ "pick", "--dry-run" }).stdout:match("%S+") }
    local notebook <close> = Notebook.start(d, { gpus, "--lend-after", "2s" }, { "XLA_PYTHON_CLIENT_MEM_FRACTION=.1" })
    local function await_steps(count)
      local before = #(d:read("steps") or "")
      helper.await(function() return #(d:read("steps") or "") > before + count end, 60)
    end
    for _, cells in ipairs(CELLS) do
      assert.equal(tostring((1 << 29) - 1), notebook:value(cells[1]))
    end
    local training = d:submit({ gpus, "--preempt", "pause", "--", "python3", "-c", TRAINING })
    await_steps(20)
    assert.equal("42", notebook:value("import gc, time; gc.collect(); time.sleep(5); 6 * 7"))
    assert.same({ "asleep running" }, { d:states(), d:job(training).preemptions })

    assert.equal("True", notebook:value(CELLS[1][2] .. " and " .. CELLS[2][2] .. " and " .. CELLS[3][2]))
    notebook:await_anywhere("waiting for the GPU, which was lent")
    await_steps(20)
    assert.equal("asleep running", d:states())

    notebook:send("restart")
    notebook:await("ready\n")
    assert.same({ "asleep running", 1 }, { d:states(), d:job(training).preemptions })
    assert.equal(tostring((1 << 29) - 1), notebook:value(CELLS[1][1]))
    await_steps(20)
    d:write("stop")
    assert.matches("fitted\n$", helper.read(d:await(training, "done").log))
    assert.same({ 2, 0 }, { d:job(training).preemptions, notebook:quit() })
    d:await_quiet()
    assert.is_true(d:json({ "report", "--json" })[1].lent_gpu_hours * 3600 > 5)
  end)
end)
