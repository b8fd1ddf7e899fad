# The calls that users of Kernel Tuner's Julia package make.

const KERNEL = """
@kernel function vector_add!(C, A, B, n)
    i = @index(Global)
    if i <= n
        @inbounds C[i] = A[i] + B[i]
    end
end
"""

const SIZES = """
@kernel function sizes!(out, data)
    i = @index(Global, Linear)
    if i == 1
        push!(out, @ndrange(), @groupsize())
    end
end
"""

if needs("KernelAbstractions")
    size = Int32(1000)
    a, b = repeat(Float32[1, 2, 3, 4], outer=size ÷ 4), repeat(Float32[10, 20, 30, 40], outer=size ÷ 4)
    c = zeros(Float32, size)

    @testset "run_kernel" begin
        results = KernelTuner.run_kernel("vector_add!", KERNEL, (size,), [c, a, b, size], [], lang="Julia", compiler_options=["CPU"])
        @test results == [a + b, a, b, size] && results[4] isa Int32 && all(iszero, c)
    end

    @testset "a block size without a slot, and a problem size that counts groups" begin
        results, env = @test_logs (:warn, r"largest array has 1000") KernelTuner.tune_kernel(
            "vector_add!", KERNEL, (size,), [c, a, b, size], [("block_size_x", [32, 64])],
            grid_div_x=1, grid_div_y=1, block_size_names=["block_size_x"], lang="Julia", compiler_options=["CPU"],
            answer=[repeat(Float32[11, 22, 33, 44], outer=size ÷ 4), nothing, nothing, nothing], quiet=true)
        @test statuses(results) == ["correct", "correct"] && env["best_config"]["block_size_x"] in (32, 64)
    end

    @testset "work-group names, then the ndrange" begin
        space = [("BLOCKDIM_X", [16, 32]), ("NUMBLOCKS_X", [16, 32])]
        cd(mktempdir()) do
            write("kernelfile.jl", "@kernel function kernel!(::Val{TILE} = Val(16)) where {TILE}\n    i = @index(Global)\nend\n")
            results, _ = tune_kernel("kernel!", "kernelfile.jl", ["BLOCKDIM_X",], ("BLOCKDIM_X*NUMBLOCKS_X",), space; quiet=true)
            @test statuses(results) == fill("correct", 4)
        end
        results, _ = tune_kernel("vector_add!", KERNEL, ["BLOCKDIM_X"], ("BLOCKDIM_X*NUMBLOCKS_X",), [c, a, b, size], space;
            answer=[a + b, nothing, nothing, nothing], quiet=true)
        @test statuses(results) == ["correctness", "correctness", "correctness", "correct"]
    end

    @testset "launch sizes" begin
        launched(size, params; options...) = run_kernel("sizes!", SIZES, size, [Any[], zeros(100)], params; compiler_options=["CPU"], options...)[1]
        @test launched(100, [])[1] == (100,)
        @test launched(100, (block_size_x=8,)) == [(100,), (8,)]
        @test launched(100, (block_size_x=8, N=4); grid_div_x=["block_size_x", "N"]) == [(32,), (8,)]
        @test launched((10, 6), (T=2,); block_size_names=["T", "T"]) == [(10, 6), (2, 2)]
        @test launched(3, (X=8, Y=1); block_size_names=["X", "Y"], grid_div_x=1, grid_div_y=1) == [(24,), (8,)]
    end
end
