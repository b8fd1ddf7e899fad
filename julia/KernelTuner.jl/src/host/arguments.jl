# Arguments and answers stay in Julia. The core gets a description of each.

"""
    Tunable(key, choices)

An argument or answer that depends on the configuration. `key` is a parameter's name, an expression or
a function of the configuration, and its value picks from `choices`. A choice may be another `Tunable`.

    Tunable("T", Dict(Float32 => x32, Float64 => x64))
"""
struct Tunable
    key::Any
    choices::Vector{Pair{Any,Any}}

    function Tunable(@nospecialize(key), @nospecialize(choices))
        entries = applicable(iterate, choices) ? as_list(choices isa NamedTuple ? pairs(choices) : choices) : Any[choices]
        if !all(entry -> entry isa Union{Pair,Tuple{Any,Any}}, entries)
            throw(ProblemError("A Tunable's choices are $(summary(choices)). Give pairs, as in Dict(Float32 => x32, Float64 => x64)."))
        end
        return new(key, Pair{Any,Any}[Pair{Any,Any}(entry[1], entry[2]) for entry in entries])
    end
end

function Base.show(io::IO, tunable::Tunable)
    return print(io, "Tunable(", repr(tunable.key), ", choices for ", join(label.(first.(tunable.choices)), ", "), ")")
end

function argument_list(@nospecialize(arguments))
    # A vector of numbers is far more likely one array without its brackets than a list of scalars.
    if !(arguments isa Union{Tuple,AbstractVector}) || (eltype(arguments) <: Number && length(arguments) > 32)
        throw(ProblemError("arguments is $(summary(arguments)). Give a tuple or a list, such as (c, a, b)."))
    end
    return as_list(arguments)
end

"Every value that an argument may stand for."
leaves(@nospecialize(value)) = value isa Tunable ? Any[leaf for (_, choice) in value.choices for leaf in leaves(choice)] : Any[value]

function share(run::Run, @nospecialize(value); buffer::Bool=!is_immutable(value))
    values = run.device.values
    # An array that is passed twice keeps one index, and so gets one buffer.
    index = something(findfirst(known -> known === value, values), 1 + sum(>(0), keys(values); init=0))
    values[index] = value
    return host_value(value, index; portable=run.isolated, buffer)
end

function argument(run::Run, @nospecialize(value))
    value isa Tunable && return choice(argument, run, value)
    # Numbers travel as themselves, so a cache notices another size. A small UInt64 would come back signed.
    return haskey(Wire.DTYPE_NAMES, typeof(value)) && !(value isa UInt64) ? value : share(run, value)
end

function choice(@nospecialize(each), run::Run, tunable::Tunable)
    keys, key = Any[entry.first for entry in tunable.choices], tunable.key
    position = key isa Union{AbstractString,Symbol} ? findfirst(==(String(key)), parameter_names(run)) : nothing
    if position !== nothing
        key, keys = String(key), Any[something(plain_value(run.parameters[position], k), plain_value(k)) for k in keys]
    else
        key, keys = formula(run, key, "The key of a Tunable", plain_value), Any[plain_value(k) for k in keys]
    end
    choices = Any[Any[keys[i], each(run, tunable.choices[i].second)] for i in eachindex(keys)]
    return tagged("tunable", "key" => key, "choices" => choices)
end

function answer(run::Run, @nospecialize(given))
    given isa Tunable && return choice(answer, run, given)
    given isa Function && return offer(arguments -> answer(run, computed(given, run, arguments)), run, "The answer")
    if !(given isa Union{Tuple,AbstractVector}) || eltype(given) <: Number
        throw(ProblemError("answer is $(summary(given)). Give a tuple or a list with an item for each argument, " *
                           "and `nothing` for those that need no check."))
    end
    return Any[expected(run, item) for item in as_list(given)]
end

function expected(run::Run, @nospecialize(value))
    value === nothing && return nothing
    return value isa Tunable ? choice(expected, run, value) : share(run, value; buffer=true)
end

"A reference function may return the answer, or write it into its arguments as the kernel does."
function computed(@nospecialize(reference), run::Run, shared::Vector{Any})
    arguments = Any[value isa HostValue ? run.device.values[value.index] : value for value in shared]
    copies = Any[is_immutable(value) ? value : own_copy(value, on_host(value)) for value in arguments]
    result = reference(copies...)
    if result isa Union{Tuple,Vector} && length(result) == length(arguments) && !(eltype(result) <: Number)
        return result
    end
    changed = Any[isequal(on_host(a), on_host(b)) ? nothing : b for (a, b) in zip(arguments, copies)]
    all(isnothing, changed) || return changed
    throw(ProblemError("The answer function changed no argument, and returned $(summary(result)). " *
                       "Write into the arguments, or return a tuple with an item for each."))
end

"Kernel Tuner's comparators take `atol`, by position or by keyword."
function comparator(run::Run, @nospecialize(verify))
    return offer(run, "verify") do (answers, outputs, atol)
        lists = Any[list === nothing ? nothing : Any[resolve(run.device, item) for item in list] for list in (answers, outputs)]
        types = Tuple{typeof(lists[1]),Vector{Any}}
        !hasmethod(verify, types) && return truth(verify(lists..., atol))
        return truth(atol !== nothing && hasmethod(verify, types, (:atol,)) ? verify(lists...; atol) : verify(lists...))
    end
end
