# A kernel with its configuration, ready for the application's own arguments. This is the path of every tuned call.

"""
`instance` is a KernelAbstractions kernel, or `nothing` for a plain function, which each call brings along
because it may be a closure. `Rank` is the work-group's. `Names` are the parameters that a function given as
the ndrange takes by name.
"""
struct Configured{Rank,Names,K,V<:Tuple,O<:NamedTuple,C<:NamedTuple}
    instance::K
    values::V
    options::O
    configuration::C
end

function Configured(rank::Int, names::Tuple, instance::K, values::V, options::O, configuration::C) where {K,V,O,C}
    return Configured{rank,names,K,V,O,C}(instance, values, options, configuration)
end

"What one call brings."
struct Call{K,N,A<:Tuple}
    kernel::K
    ndrange::N
    arguments::A
end

function (configured::Configured{Rank,Names})(call::Call) where {Rank,Names}
    if configured.instance === nothing
        call.kernel(call.arguments..., configured.values...)
    else
        size = extent(call.ndrange, configured.configuration, Val(Names))
        ndrange = (size..., ntuple(Returns(1), Val(max(0, Rank - length(size))))...)
        configured.instance(call.arguments..., configured.values...; configured.options..., ndrange)
    end
    return nothing
end

extent(size::Real, ::NamedTuple, ::Val) = (Int(size),)
extent(name::Symbol, configuration::NamedTuple, ::Val) = (Int(configuration[name])::Int,)
extent(sizes::Tuple, configuration::NamedTuple, names::Val) = map(size -> only(extent(size, configuration, names)), sizes)

function extent(f, configuration::NamedTuple, ::Val{Names}) where {Names}
    return map(Int, Tuple(isempty(Names) ? f(configuration) : f(configuration[Names]...)))
end
