# One side of julia_job.py: `julia julia_job.jl hand|function|source N` prints the best kernel time in ms.
using KernelAbstractions

const SOURCE = """
@kernel function vector_add!(c, @Const(a), @Const(b), ::Val{ITEMS}) where {ITEMS}
    item = @index(Global)
    for i in (item-1)*ITEMS+1:min(item * ITEMS, length(c))
        @inbounds c[i] = a[i] + b[i]
    end
end
"""
const GROUPS, ITEMS = [32, 64, 128, 256, 512], [1, 2, 4, 8]

side, n = ARGS[1], parse(Int, ARGS[2])
a, b, c = rand(Float32, n), rand(Float32, n), zeros(Float32, n)
expected = a + b
side == "source" || include_string(Main, SOURCE)

# Nothing but the launch is compiled again for each configuration.
launch(kernel, c, a, b, items, ndrange) = 1000 * @elapsed (kernel(c, a, b, items; ndrange); synchronize(CPU()))

function by_hand(c, a, b, expected)
    best = Inf
    for group in GROUPS, items in ITEMS
        call = Any[vector_add!(CPU(), group), fill!(c, 0), a, b, Val(items), cld(length(c), items)]
        Base.invokelatest(launch, call...)
        c == expected || error("wrong result")
        best = min(best, sort!(Float64[Base.invokelatest(launch, call...) for _ in 1:7])[4])
    end
    return best
end

if side == "hand"
    println(by_hand(c, a, b, expected))
else
    using KernelTuner
    space = (GROUP=GROUPS, ITEMS=ITEMS)
    options = (answer=(expected, nothing, nothing), compiler_options=["CPU"], quiet=true)
    results, env = if side == "source"
        tune_kernel("vector_add!", SOURCE, "cld($n, ITEMS)", [c, a, b], space; block_size_names=["GROUP"], options...)
    else
        tune_kernel(vector_add!, (c, a, b), space; ndrange="cld($n, ITEMS)", workgroupsize=:GROUP, options...)
    end
    count(result -> !haskey(result, "__error__"), results) == 20 || error("a variant failed")
    println(env["best_config"]["time"])
end
