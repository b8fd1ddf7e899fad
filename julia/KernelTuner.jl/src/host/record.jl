"What the caller's functions receive. `p.TILE`, `p[:TILE]` and `p[\"TILE\"]` are the same value."
struct Record <: AbstractDict{String,Any}
    fields::Content
end

fields(record::Record) = getfield(record, :fields)

Base.length(record::Record) = length(fields(record))
Base.iterate(record::Record, state...) = iterate(fields(record), state...)
Base.get(record::Record, name::Union{AbstractString,Symbol}, default) = get(fields(record), String(name), default)
Base.haskey(record::Record, name::Union{AbstractString,Symbol}) = haskey(fields(record), String(name))
Base.getproperty(record::Record, name::Symbol) = record[name]
Base.propertynames(record::Record) = Symbol.(keys(record))

function Base.getindex(record::Record, name::Union{AbstractString,Symbol})
    return get(fields(record), String(name)) do
        throw(ArgumentError("there is no $name here. Known: $(join(sort!(collect(keys(record))), ", "))"))
    end
end

"""
`f` as a function of a `Record`. One whose arguments are all named after `names`, such as
`(BX, BY) -> BX * BY <= 1024`, is given those values instead.
"""
function of_record(@nospecialize(f), names::Vector{String})
    found = methods(f)
    wanted = length(found) == 1 ? String[String(name) for name in Base.method_argnames(found[1])[2:end]] : String[]
    if length(wanted) > 1 && !issubset(wanted, names)
        throw(ProblemError("A function of ($(join(wanted, ", "))) must take one configuration, or arguments " *
                           "named after $(join(names, ", "))."))
    end
    return !isempty(wanted) && issubset(wanted, names) ? ByName(f, wanted) : f
end

struct ByName <: Function
    f::Any
    names::Vector{String}
end

(by::ByName)(record::Record) = Base.invokelatest(by.f, Any[record[name] for name in by.names]...)
