/* The grid planner and the constants of kernels/tuning.h: require "support.native_grid". */
#include <lauxlib.h>
#include <string.h>

#include "backend/cuda/grid.h"

int luaopen_support_native_grid(lua_State *L);

static const char *const op_names[] = {
#define REDUCTION(op, ...) #op,
#include "kernels/reductions.def"
    NULL};

static cudev_dtype check_dtype(lua_State *L, int index)
{
    static const char *const names[] = {"f16", "bf16", "f32", "f64", "i32", "i64", "u8", NULL};
    return luaL_checkoption(L, index, NULL, names);
}

static void set(lua_State *L, const char *key, int64_t value)
{
    lua_pushinteger(L, value);
    lua_setfield(L, -2, key);
}

/* plan(resident_blocks, op, dtype, rows, cols, axis) */
static int plan(lua_State *L)
{
    static const cudev_axis axes[] = {CUDEV_WHOLE, CUDEV_EACH_COLUMN, CUDEV_EACH_ROW};
    cudev_reduction work = {.op = luaL_checkoption(L, 2, NULL, op_names),
                            .dtype = check_dtype(L, 3),
                            .rows = luaL_checkinteger(L, 4),
                            .cols = luaL_checkinteger(L, 5),
                            .axis = axes[luaL_optinteger(L, 6, 0)]};
    cudev_grid grid = cudev_grid_for_reduction(&work, (int)luaL_checkinteger(L, 1));
    lua_newtable(L);
    set(L, "groups", grid.groups);
    set(L, "splits", grid.splits);
    if (grid.traversal == CUDEV_BY_WIDE_COLUMNS && grid.splits > 1) {
        cudev_grid fold = cudev_grid_for_fold(grid.splits, work.cols);
        set(L, "fold_groups", fold.groups);
        set(L, "fold_width", fold.width);
        set(L, "fold_height", fold.height);
    }
    if (grid.traversal == CUDEV_BY_WIDE_COLUMNS) {
        set(L, "width", grid.width);
        set(L, "height", grid.height);
    } else {
        set(L, "team", 1LL << grid.team_log2);
    }
    if (grid.traversal == CUDEV_BY_SHORT_ROWS)
        set(L, "short_rows", grid.block_rows);
    if (grid.traversal == CUDEV_BY_RAGGED_ROWS)
        set(L, "ragged_rows", grid.block_rows);
    return 1;
}

/* room(resident_blocks) gives the bytes for partials, and the number of tickets. */
static int room(lua_State *L)
{
    int resident_blocks = (int)luaL_checkinteger(L, 1);
    lua_pushinteger(L, (lua_Integer)cudev_grid_partials_bytes(resident_blocks));
    lua_pushinteger(L, (lua_Integer)(cudev_grid_tickets_bytes(resident_blocks) / sizeof(unsigned)));
    return 2;
}

static int row_run(lua_State *L)
{
    lua_pushinteger(L, CUDEV_ROW_RUN((lua_Integer)cudev_dtype_size(check_dtype(L, 1))));
    return 1;
}

static int runs_of_long_row(lua_State *L)
{
    size_t size = cudev_dtype_size(check_dtype(L, 1));
    lua_pushinteger(L, CUDEV_RUNS_OF_LONG_ROW(size));
    return 1;
}

static int column_run(lua_State *L)
{
    lua_pushinteger(L, CUDEV_COLUMN_RUN(cudev_dtype_size(check_dtype(L, 1))));
    return 1;
}

/* By op: its reducer's name, and whether it takes an axis. */
static void push_ops(lua_State *L)
{
    lua_newtable(L);
    for (int op = 0; op < CUDEV_OP_COUNT; op++) {
        lua_newtable(L);
        lua_pushstring(L, cudev_reducer_of(op)->kernels[CUDEV_BY_ROWS] + strlen("rows_"));
        lua_setfield(L, -2, "reducer");
        lua_pushboolean(L, cudev_reducer_of(op)->reduces == CUDEV_WHOLE_OR_AXIS);
        lua_setfield(L, -2, "takes_axis");
        set(L, "number", op);
        lua_setfield(L, -2, op_names[op]);
    }
}

int luaopen_support_native_grid(lua_State *L)
{
    static const luaL_Reg functions[] = {{"plan", plan},
                                         {"room", room},
                                         {"row_run", row_run},
                                         {"column_run", column_run},
                                         {"runs_of_long_row", runs_of_long_row},
                                         {NULL, NULL}};
    luaL_newlib(L, functions);
#define CONSTANT(name) set(L, #name, CUDEV_##name)
    CONSTANT(BLOCK_THREADS);
    CONSTANT(RESIDENT_BLOCKS);
    CONSTANT(MOST_WAVES);
    CONSTANT(RUNS_PER_WAVE);
    CONSTANT(LONGEST_FOR_ONE_LAUNCH);
    CONSTANT(RUNS_FOR_SPECIAL_ROWS);
    CONSTANT(NARROWEST_TILE);
    CONSTANT(ELEMENTS_FOR_WIDE_TILES);
    CONSTANT(WIDE_TILE_WAVES);
    CONSTANT(RUNS_FOR_BLOCK);
    CONSTANT(CHEAP_PARTIAL_BYTES);
    CONSTANT(PARTIAL_BYTES);
    CONSTANT(AXIS_PARTIAL_BYTES);
    push_ops(L);
    lua_setfield(L, -2, "OPS");
    return 1;
}
