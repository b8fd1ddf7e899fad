using KernelTuner: ProblemError

const SOURCE = """
function set!(y, parts, ::Type{T}, ::Val{fault}) where {T,fault}
    fault === :segfault && unsafe_store!(Ptr{Int}(8), 1)
    while fault === :hang
        Base.donotdelete(y)
    end
    y .= parts.value * sizeof(T)
end
"""

@testset "a crash or a hang costs one variant" begin
    y = zeros(Float32, 100, 100)
    results, env = tune_kernel("set!", SOURCE, 1, (y, (value=2,)), (T=[Int16], fault=[:segfault, :none, :hang]);
        answer=(fill(4.0f0, 100, 100), nothing), isolate=true, julia_threads=2, compiler_options=["CPU"], quiet=true)
    @test statuses(results) == ["runtime", "correct", "timeout"]
    @test occursin("SIGSEGV", results[1]["message"])
    @test env["best_config"]["T"] === Int16 && env["julia_threads"] == 2
    @test all(iszero, y)
end

@testset "run_kernel brings the values back" begin
    outputs = run_kernel("set!", SOURCE, 1, (zeros(Int8, 2), (value=2,)), (T=Int16, fault=:none); isolate=true, compiler_options=["CPU"])
    @test outputs == [[4, 4], (value=2,)] && outputs[1] isa Vector{Int8}
end

struct OnlyHere end

@testset "a type that the worker lacks is named" begin
    call() = run_kernel("f", "f(x) = x", 1, (OnlyHere(),), []; isolate=true, compiler_options=["CPU"])
    @test occursin("Define its type in the kernel's source", message_of(call, ProblemError))
end
