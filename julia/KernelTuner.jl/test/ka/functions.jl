# One suite for every backend. JLArrays stands for the GPUs: its arrays refuse to be indexed from the host.
using KernelTuner: ProblemError

const HAS_KA = needs("KernelAbstractions")
HAS_KA && using KernelAbstractions

HAS_KA && @eval begin
    @kernel function axpy!(y, @Const(x), factor, ::Val{SHIFT}=Val(0)) where {SHIFT}
        i = @index(Global)
        y[i] += factor * x[i] + SHIFT
    end

    @kernel function tuple_add!(parts)
        i = @index(Global)
        parts.y[i] += parts.x[i]
    end
end

function suite(Storage; device...)
    x, y = Storage(Float32.(1:64)), Storage(ones(Float32, 64))
    results, env = tune_kernel(axpy!, (y, x, 2.0f0), (GROUP=[16], SHIFT=[1, 0]);
        ndrange=64, workgroupsize=:GROUP, answer=(Storage(Float32.(3:2:129)), nothing, nothing), quiet=true, device...)
    @test statuses(results) == ["correctness", "correct"]
    @test occursin("index [1]: expected 3.0, got 4.0. 64 of 64", results[1]["message"])
    @test Array(y) == ones(64)

    output = run_kernel(axpy!, (y, x, 2.0f0); ndrange=64, workgroupsize=16, device...)[1]
    @test typeof(output) == typeof(y) && Array(output) == 3:2:129
    return env
end

if HAS_KA
    @testset "CPU" begin
        @test suite(Array; backend=CPU())["julia_backend"] == "CPU"
        @test run_kernel(axpy!(CPU(), 16), (zeros(Float32, 64), ones(Float32, 64), 2.0f0); ndrange=64)[1] == fill(2, 64)
        @test occursin("ndrange", message_of(() -> run_kernel(axpy!, ([1], [1], 1)), ProblemError))
        @test occursin("not a KernelAbstractions backend", message_of(() -> run_kernel(axpy!, ([1], [1], 1); ndrange=1, backend=:gpu), ProblemError))
    end
end

if needs("KernelAbstractions", "JLArrays")
    using JLArrays: JLArray, JLBackend

    @testset "device arrays choose their device" begin
        @test suite(JLArray)["julia_backend"] == "JLBackend"
    end

    @testset "host arrays go to a named device" begin
        @test suite(Array; compiler_options=["JLArrays"])["julia_backend"] == "JLBackend"
    end

    @testset "device arrays within another value" begin
        parts(y) = (y=JLArray(y), x=JLArray([1, 2]))
        results, _ = tune_kernel(tuple_add!, (parts([1, 1]),), (N=[1, 2],); ndrange=:N, backend=JLBackend(), answer=(parts([2, 3]),), quiet=true)
        @test statuses(results) == ["correctness", "correct"]
    end
end
