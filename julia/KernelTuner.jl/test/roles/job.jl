using KernelTuner: ProblemError

const TRANSPOSE = """
#include <stdint.h>
extern "C" void flip(float *out, const float *in, int32_t rows, int32_t columns) {
    for (int j = 0; j < columns; j++)
        for (int i = 0; i < rows; i++) out[j + i * columns] = in[i + j * rows] + (SHIFT == 2);
}
"""

@testset "C source is told from Julia's, and sees arrays by columns" begin
    a, out = rand(Float32, 3, 5), zeros(Float32, 5, 3)
    arguments = (out, a, Int32(3), 5)
    result = tune("flip", TRANSPOSE, 1, arguments, (SHIFT=0:3,); restrictions="SHIFT % 3 != 0", quiet=true,
        answer=(out, a, _, _) -> permutedims!(out, a, (2, 1)))
    @test [(row.SHIFT, row.status) for row in result.table] == [(1, "correct"), (2, "correctness")]
    @test iszero(out)
    @test run_kernel("flip", TRANSPOSE, 1, arguments, (SHIFT=1,)) == [permutedims(a), a, 3, 5]
end

struct Particle
    alive::Int8
    position::NTuple{2,Float64}
end

@testset "structs, from a file" begin
    file = joinpath(mktempdir(), "move.cpp")
    write(file, """
    struct Particle { signed char alive; double position[2]; };
    extern "C" void move(Particle *all) { for (int i = 0; i < 2; i++) all[i].position[1] += STEP * all[i].alive; }
    """)
    moved, = run_kernel("move", file, 1, ([Particle(1, (1, 2)), Particle(0, (3, 4))],), (STEP=5,))
    @test moved == [Particle(1, (1, 7)), Particle(0, (3, 4))]
end

@testset "OpenCL" begin
    source = """
    __kernel void twice(__global float *y, __global const float *x, int n) {
        int i = get_global_id(0);
        if (i < n) y[i] = 2 * x[i];
    }
    """
    x = rand(Float32, 1000)
    results, env = tune_kernel("twice", source, 1000, [zero(x), x, Int32(1000)], (block_size_x=[16, 64],);
        lang="OpenCL", answer=[2x, nothing, nothing], metrics=(rate=p -> 1000 / p.time,), quiet=true)
    @test statuses(results) == ["correct", "correct"]
    @test env["best_config"]["rate"] ≈ 1000 / env["best_config"]["time"]
end

@testset "a Julia kernel may mention C" begin
    source = "# As void fill(float *x) does.\nfill_with!(x, ::Val{V}) where {V} = fill!(x, V)"
    @test run_kernel("fill_with!", source, 1, ([0],), (V=7,)) == [[7]]
end

@testset "mistakes" begin
    @test occursin("String", message_of(() -> run_kernel("flip", TRANSPOSE, 1, (["text"],), (SHIFT=1,)), ProblemError))
    @test occursin("name and its source", message_of(() -> tune_kernel(identity, (1,), (A=[1],); lang="CUDA"), ProblemError))
end
