# The table of reductions decides which kernels an image has.

$(patsubst %,$(BUILD)/kernels/%.fatbin,f16 bf16 f32 f64 i32 i64 u8): kernels/reductions.def
