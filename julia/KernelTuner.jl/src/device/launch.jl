# Launching and timing one variant.

"Concretely typed, so that the timed region holds the launch and the wait, and no dispatch."
struct Timed{K,A<:Tuple,O<:NamedTuple,S}
    kernel::K
    arguments::A
    options::O
    synchronize::S
end

"Launch once, and give the time in milliseconds."
function (launch::Timed)()
    launch.synchronize()
    start = time_ns()
    Base.donotdelete(launch.kernel(launch.arguments...; launch.options...))
    launch.synchronize()
    return (time_ns() - start) / 1e6
end

"A kernel with one configuration. How it binds depends on the arguments, so that is found at the first call."
mutable struct Variant
    const name::String
    const kernel::Any
    const parameters::Vector{String}
    const values::Vector{Any}
    const slotless::Set{String}
    const ordered::Bool
    types::Union{Nothing,Vector{Any}}
    signature::Signature
    binding::Vector{Int}

    function Variant(name, @nospecialize(kernel), parameters, values, slotless, ordered)
        return new(name, kernel, parameters, values, slotless, ordered, nothing)
    end
end

is_ka_kernel(@nospecialize(kernel)) = has_ka() && KA.is_kernel(kernel)::Bool

function bind!(variant::Variant, platform::Platform, arguments::Vector{Any})
    types = Any[Core.Typeof(argument) for argument in arguments]
    types == variant.types && return nothing
    kernel = variant.kernel
    body, hidden = is_ka_kernel(kernel) ? (KA.body(kernel, ka_backend(platform)), 1) : (kernel, 0)
    signature = signature_of(variant.name, body, hidden, platform.on_host ? types : Any[])
    count = taken(signature, arguments)
    if count < length(arguments)
        @warn "$signature takes $count arguments, so the other $(length(arguments) - count) are left out." maxlog = 1 _id = Symbol(signature)
    end
    if platform.on_host && !any(method -> accepts(method, hidden, types[1:count]), methods(body))
        throw(ProblemError("$signature does not take arguments of the types ($(join(types[1:count], ", ")))."))
    end
    variant.binding = bind_slots(signature, count, variant.parameters, variant.slotless, variant.ordered)
    variant.signature, variant.types = signature, types
    return nothing
end

"`group` is `nothing` where KernelAbstractions is left to choose. A plain function ignores both sizes."
function timed(variant::Variant, platform::Platform, arguments::Vector{Any}, extent::Vector{Any}, group)
    bind!(variant, platform, arguments)
    signature = variant.signature
    bound = bound_arguments(signature, arguments[1:taken(signature, arguments)], variant.binding, variant.values)
    kernel, options = variant.kernel, (;)
    if signature.hidden > 0
        group = group === nothing ? nothing : group[1:something(findlast(!=(1), group), 1)]
        ndrange = (extent..., ones(Int, max(0, length(something(group, extent)) - length(extent)))...)
        kernel, options = KA.instantiate(kernel, ka_backend(platform), ndrange, group === nothing ? nothing : (group...,))
    end
    return Timed(kernel, (bound...,), options, synchronizer(platform))
end

"The failure that an exception from a launch stands for."
function variant_failure(platform::Platform, @nospecialize(error), backtrace)
    while error isa Union{CompositeException,TaskFailedException}
        error, backtrace = error isa CompositeException ? (first(error.exceptions), backtrace) :
                           current_exceptions(error.task)[end]
    end
    # GPUCompiler's errors, by name because it is no dependency. A MethodError is the CPU's equivalent.
    status = nameof(typeof(error)) in (:InvalidIRError, :KernelError, :MethodError, :UndefVarError) ? "compile" : "runtime"
    misuses_val = error isa MethodError && error.args isa Tuple && any(argument -> argument isa Val, error.args)
    hint = misuses_val ? "\nA parameter arrives as a Val. Write its slot as `::Val{N}`, or give it a type, as in `n::Int`." : ""
    return VariantFailure(status, rstrip(explain(error)) * user_frame(backtrace) * hint, !is_alive(platform))
end

"The innermost line of a backtrace that is outside Julia itself and the packages that launch."
function user_frame(backtrace)
    for frame in stacktrace(backtrace)
        # An inlined frame has this prefix. The standard library has the paths of the machine that built it.
        file = chopprefix(string(frame.file), "./")
        (file == "kernel source" || (isabspath(file) && !occursin("/share/julia/", file))) || continue
        startswith(file, dirname(@__DIR__)) && break
        occursin("KernelAbstractions", file) || return "\nat $file:$(frame.line)"
    end
    return ""
end
