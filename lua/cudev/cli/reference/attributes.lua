-- What each device attribute means, with its unit. help("clock_rate") shows these.

local MEANINGS = {
  async_engine_count = "How many copies can run beside kernels.",
  can_flush_remote_writes = "Whether a stream can flush the writes that another device has made to this one.",
  can_map_host_memory = "Whether kernels can reach pinned host memory.",
  can_use_host_pointer_for_registered_mem = "Whether registered host memory has the same address on the GPU.",
  clock_rate = "The multiprocessors' highest clock rate, in kilohertz.",
  cluster_launch = "Whether blocks can be launched in clusters.",
  compute_capability_major = "The number before the dot of the compute capability.",
  compute_capability_minor = "The number after the dot of the compute capability.",
  compute_mode = "Who may make a context: anyone (default), one process (exclusive_process), or nobody (prohibited).",
  compute_preemption_supported = "Whether a running kernel can be interrupted for other work.",
  concurrent_kernels = "Whether kernels of one context can run at the same time.",
  concurrent_managed_access = "Whether the CPU may use managed memory while kernels do.",
  cooperative_launch = "Whether kernels can be launched so that the whole grid can synchronise.",
  d3d12_cig_supported = "Whether a CUDA context can be part of a Direct3D 12 one.",
  deferred_mapping_cuda_array_supported = "Whether a CUDA array can be made first and given its memory later.",
  direct_managed_mem_access_from_host = "Whether the CPU can use managed memory on the GPU without moving it.",
  ecc_enabled = "Whether error correction of the memory is on.",
  global_l1_cache_supported = "Whether global memory can be cached in L1.",
  global_memory_bus_width = "The width of the memory bus, in bits.",
  gpu_direct_rdma_flush_writes_options = "A bit for each way to flush RDMA writes: 1 from the host, 2 in a stream.",
  gpu_direct_rdma_supported = "Whether other PCI devices, such as network cards, can reach its memory directly.",
  gpu_direct_rdma_writes_ordering = "Who sees RDMA writes in order with no flush: none, owner or all_devices.",
  gpu_overlap = "Whether a copy can run beside a kernel.",
  gpu_pci_device_id = "Its PCI device and vendor ids, of 16 bits each, as one number.",
  gpu_pci_subsystem_id = "Its PCI subsystem and subsystem vendor ids, of 16 bits each, as one number.",
  host_memory_pools_supported = "Whether memory pools can hold host memory.",
  host_native_atomic_supported = "Whether the link to the host carries all atomic operations.",
  host_numa_id = "The host's NUMA node that is nearest to it; -1 with no NUMA.",
  host_numa_memory_pools_supported = "Whether memory pools can hold the memory of a given host NUMA node.",
  host_numa_multinode_ipc_supported = "Whether the memory of a host NUMA node can be shared between machines.",
  host_register_read_only_supported = "Whether host memory can be registered for reading only.",
  host_register_supported = "Whether existing host memory can be pinned.",
  integrated = "Whether its memory is the host's.",
  ipc_event_support = "Whether events can be shared between processes.",
  is_multi_gpu_board = "Whether its board has other GPUs.",
  kernel_exec_timeout = "Whether a watchdog ends kernels that run for long, as on a GPU with a display.",
  l2_cache_size = "The size of the L2 cache, in bytes.",
  local_l1_cache_supported = "Whether local memory can be cached in L1.",
  managed_memory = "Whether it can use managed memory.",
  max_access_policy_window_size = "The largest range that one L2 access policy can cover, in bytes.",
  max_blocks_per_multiprocessor = "The most blocks that a multiprocessor holds at once.",
  max_persisting_l2_cache_size = "The most of the L2 cache that can be set aside for persisting data, in bytes.",
  max_pitch = "The longest row of a two-dimensional copy, in bytes.",
  max_registers_per_block = "The most 32-bit registers that a block can have.",
  max_registers_per_multiprocessor = "How many 32-bit registers a multiprocessor has for all its blocks.",
  max_shared_memory_per_block = "The most shared memory that a block gets without asking for more, in bytes.",
  max_shared_memory_per_block_optin = "The most shared memory that a block can ask for, in bytes.",
  max_shared_memory_per_multiprocessor = "The shared memory that a multiprocessor has for all its blocks, in bytes.",
  max_texture_2d_linear_pitch = "The longest row of a 2D texture in linear memory, in bytes.",
  max_threads_per_block = "The most threads in a block.",
  max_threads_per_multiprocessor = "The most threads that a multiprocessor holds at once.",
  mem_sync_domain_count = "How many domains there are for keeping memory fences apart.",
  memory_clock_rate = "The memory's highest clock rate, in kilohertz. Data moves twice in a cycle.",
  memory_pool_supported_handle_types = "A bit for each kind of handle by which a memory pool can be shared.",
  memory_pools_supported = "Whether it has memory pools, and so cudaMallocAsync.",
  mps_enabled = "Whether its contexts go through an MPS server.",
  multi_gpu_board_group_id = "A number that is the same for all the GPUs of one board.",
  multiprocessor_count = "How many multiprocessors it has.",
  numa_config = "Whether its memory is a NUMA node of the host's: none or numa_node.",
  numa_id = "The NUMA node that its own memory is; -1 if it is none.",
  only_partial_host_native_atomic_supported = "Whether the link to the host carries only some atomic operations.",
  pageable_memory_access = "Whether kernels can reach host memory that is not pinned.",
  pageable_memory_access_uses_host_page_tables = "Whether they do so through the host's own page tables.",
  pci_bus_id = "The bus number of its PCI location.",
  pci_device_id = "The device, or slot, number of its PCI location.",
  pci_domain_id = "The domain number of its PCI location.",
  reserved_shared_memory_per_block = "The shared memory that the driver keeps from each block, in bytes.",
  single_to_double_precision_perf_ratio = "How many times as fast f32 arithmetic is as f64.",
  sparse_cuda_array_supported = "Whether a CUDA array can have memory for only some of its tiles.",
  stream_priorities_supported = "Whether streams can have priorities.",
  surface_alignment = "What the address of a surface must be a multiple of, in bytes.",
  tcc_driver = "Whether it runs under Windows's compute-only driver.",
  texture_alignment = "What the address of a texture must be a multiple of, in bytes.",
  texture_pitch_alignment = "What the row length of a 2D texture in linear memory must be a multiple of, in bytes.",
  timeline_semaphore_interop_supported = "Whether it can use Vulkan's timeline semaphores.",
  total_constant_memory = "The size of constant memory, in bytes.",
  unified_addressing = "Whether it has one address space with the host.",
  vulkan_cig_supported = "Whether a CUDA context can be part of a Vulkan one.",
  warp_size = "The threads in a warp.",
}

---The limits of blocks, grids, textures and surfaces come in families, whose names say it all.
---@param name string
---@return string? meaning
local function of_family(name)
  local what, axis = name:match("^max_(%a+)_dim_(%a)$")
  if what == "block" then
    return ("The most threads that a block can have along %s."):format(axis)
  elseif what == "grid" then
    return ("The most blocks that a grid can have along %s."):format(axis)
  end
  local kind, form, measure = name:gsub("_alt$", ""):match("^max_(%a+)_(.+)_(%a+)$")
  if not kind then
    return nil
  end
  what = form:gsub("(%d)d", "%1D"):gsub("_", " ") .. " " .. kind
  if measure == "layers" then
    return ("The most layers of a %s."):format(what)
  elseif name:find("_alt$") then
    what = what .. " within the alternative set of limits"
  end
  return ("The greatest %s of a %s, in elements."):format(measure, what)
end

---@param name string An attribute's, as cudev spells it.
---@return string? meaning
return function(name) return MEANINGS[name] or of_family(name) end
