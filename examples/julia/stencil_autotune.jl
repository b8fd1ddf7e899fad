# Heat diffusion whose stencil tunes itself at the first step. A second run finds the result in the database.
using KernelAbstractions, KernelTuner

@kernel function diffuse!(next, @Const(u), rate)
    i, j = @index(Global, NTuple)
    if 1 < i < size(u, 1) && 1 < j < size(u, 2)
        @inbounds next[i, j] = u[i, j] + rate * (u[i-1, j] + u[i+1, j] + u[i, j-1] + u[i, j+1] - 4u[i, j])
    end
end

function simulate(u, rate, steps)
    u, next = copy(u), copy(u)
    for _ in 1:steps
        @autotune (BX=[16, 128], BY=[1, 8]) ndrange=size(u) workgroupsize=(:BX, :BY) diffuse!(next, u, rate)
        u, next = next, u
    end
    return u
end

function simulate_by_broadcasting(u, rate, steps)
    u, i, j = copy(u), 2:size(u, 1)-1, 2:size(u, 2)-1
    for _ in 1:steps
        u[i, j] += rate * (u[i.-1, j] + u[i.+1, j] + u[i, j.-1] + u[i, j.+1] - 4u[i, j])
    end
    return u
end

start = rand(Float32, 256, 256)
@assert simulate(start, 0.2f0, 100) ≈ simulate_by_broadcasting(start, 0.2f0, 100)

choice = only(KernelTuner.choices())
println("Best: ", choice.configuration, " (", choice.origin, ")")
