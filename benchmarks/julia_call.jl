# What a tuned `@autotune` call costs beyond the bare launch of the same variant. The target is 1 µs.
#
#     julia --project=julia/KernelTuner.jl benchmarks/julia_call.jl
#
# The KernelAbstractions kernel is measured if that package is on the load path.
using KernelTuner, Printf

# Short rounds, so that few of them are interrupted by another process.
const CALLS, ROUNDS, TARGET_NANOSECONDS = 200, 5001, 1000

function nanoseconds(launch!::F, y, x) where {F}
    start = time_ns()
    for _ in 1:CALLS
        launch!(y, x)
    end
    return (time_ns() - start) / CALLS
end

median(values) = sort(values)[cld(end, 2)]

"The kernels are tiny and take turns, so that neither their own time nor drift hides the difference."
function compare(name, tuned!, bare_for)
    y, x = zeros(Float32, 16), rand(Float32, 16)
    tuned!(y, x)
    bare! = bare_for(only(choice for choice in KernelTuner.choices() if choice.name == name).configuration)
    rounds = [(nanoseconds(bare!, y, x), nanoseconds(tuned!, y, x)) for _ in 1:ROUNDS]
    extra = median([tuned - bare for (bare, tuned) in rounds])
    @printf("%-14s bare %4.0f ns, tuned %4.0f ns: %4.0f ns more (target %d)\n", name, median(first.(rounds)),
        median(last.(rounds)), extra, TARGET_NANOSECONDS)
end

@noinline function scale!(y, x, ::Val{CHUNK}) where {CHUNK}
    for first in 1:CHUNK:length(y), i in first:first+CHUNK-1
        @inbounds y[i] = 2x[i]
    end
end

tuned_scale!(y, x) = @autotune (CHUNK=[4, 8],) database=false quiet=true scale!(y, x)
bare_scale(::Val{CHUNK}) where {CHUNK} = (y, x) -> scale!(y, x, Val(CHUNK))
compare("scale!", tuned_scale!, best -> bare_scale(Val(best.CHUNK)))

if Base.identify_package("KernelAbstractions") !== nothing
    using KernelAbstractions
    @eval @kernel function scale_kernel!(y, @Const(x))
        i = @index(Global)
        @inbounds y[i] = 2x[i]
    end
    tuned_kernel!(y, x) = @autotune (GROUP=[4, 8],) ndrange=length(y) workgroupsize=:GROUP database=false quiet=true scale_kernel!(y, x)
    bare_kernel(instance) = (y, x) -> instance(y, x; ndrange=length(y))
    compare("scale_kernel!", tuned_kernel!, best -> bare_kernel(scale_kernel!(CPU(), best.GROUP)))
end
