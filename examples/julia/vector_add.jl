# Tune a KernelAbstractions vector add: the work-group size, and how many elements each work-item adds.
using KernelAbstractions, KernelTuner

@kernel function vector_add!(c, @Const(a), @Const(b), ::Val{ITEMS}=Val(1)) where {ITEMS}
    item = @index(Global)
    for i in (item-1)*ITEMS+1:min(item * ITEMS, length(c))
        @inbounds c[i] = a[i] + b[i]
    end
end

n = 1_000_000
a, b, c = rand(Float32, n), rand(Float32, n), zeros(Float32, n)

results, env = tune_kernel(
    vector_add!, (c, a, b), (GROUP=[64, 256], ITEMS=[1, 4, 16]);
    ndrange=p -> cld(n, p.ITEMS),
    workgroupsize=:GROUP,
    answer=(a + b, nothing, nothing),
)

best = env["best_config"]
println("Best: GROUP=$(best["GROUP"]), ITEMS=$(best["ITEMS"])")
