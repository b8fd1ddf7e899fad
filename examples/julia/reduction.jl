# Tune a sum that takes two kernels, the second of them in a loop, as one unit.
using KernelAbstractions, KernelTuner

# Each work-item adds up ITEMS elements that lie a whole ndrange apart, so that neighbours read neighbours.
@kernel function gather!(partial, @Const(x), ::Val{ITEMS}) where {ITEMS}
    i = @index(Global)
    stride = prod(@ndrange())
    total = zero(eltype(partial))
    for j in i:stride:min(i + (ITEMS - 1) * stride, length(x))
        @inbounds total += x[j]
    end
    @inbounds partial[i] = total
end

@kernel function fold!(partial, half, count)
    i = @index(Global)
    if i + half <= count
        @inbounds partial[i] += partial[i+half]
    end
end

function total!(out, partial, x, ::Val{GROUP}, ::Val{ITEMS}) where {GROUP,ITEMS}
    backend, count = get_backend(x), cld(length(x), ITEMS)
    @launch gather!(backend, GROUP)(partial, x, Val(ITEMS); ndrange=count)
    while count > 1
        half = cld(count, 2)
        @launch fold!(backend, GROUP)(partial, half, count; ndrange=half)
        count = half
    end
    return copyto!(out, 1, partial, 1, 1)
end

x = rand(Float32, 1_000_000)
out, partial = zeros(Float32, 1), zero(x)

result = tune(total!, (out, partial, x), (GROUP=[64, 256], ITEMS=[4, 32]); answer=([sum(x)], nothing, nothing), rtol=1e-4)

total!(out, partial, x, Val(result.configuration.GROUP), Val(result.configuration.ITEMS))
@assert out[1] ≈ sum(x)
println("Best: ", result.configuration, ", in ms by kernel: ", result.best.kernel_times)
