# The database's key, as docs/database.md defines it. Julia computes it alone, so that a hit needs no core.

"All that a key holds of an array."
struct Shape{T,N}
    size::NTuple{N,Int}
end

"What stands in the key for a value that the caller has named."
key_part(array::AbstractArray{T,N}) where {T,N} = Shape{T,N}(size(array))
key_part(values::Union{Tuple,NamedTuple}) = map(key_part, Tuple(values))
key_part(::Type{T}) where {T} = Val(T)
key_part(value::Union{Number,Symbol,String,Char,Enum,Val,Nothing}) = value
key_part(value) = throw(ProblemError("key holds a $(typeof(value)). Give arrays, numbers, symbols, text, types, or tuples of these."))

"Without `key`, only what decides the compiled code and the amount of work: a scalar may change at every call."
default_key_part(value::Union{AbstractArray,Type,Val}) = key_part(value)
default_key_part(values::Union{Tuple,NamedTuple}) = map(default_key_part, Tuple(values))
default_key_part(_) = nothing

spelled(shape::Shape{T}) where {T} = "$(get(() -> spelled(T), Wire.DTYPE_NAMES, T))[$(join(shape.size, ","))]"
spelled(@nospecialize(value::Val)) = spelled(typeof(value).parameters[1])
spelled(@nospecialize(values::Union{Tuple,Vector})) = "($(join(spelled_parts(values), ",")))"
spelled(value::Union{Integer,AbstractString,Symbol}) = string(value)
spelled(@nospecialize(value)) = label(value)

function spelled(value::AbstractFloat)
    text = lowercase(@sprintf("%.15g", Float64(value)))
    return occursin(r"^-?\d+$", text) ? text * ".0" : text
end

spelled_parts(@nospecialize(parts)) = String[spelled(part) for part in as_list(parts) if part !== nothing]
problem_text(@nospecialize(parts::Tuple)) = join(spelled_parts(parts), " ")

digest(texts::Vector{String}) = bytes2hex(sha256(join(replace(text, "\r\n" => "\n") * "\0" for text in texts)))[1:16]

"A value that reaches the core as a label is spelled as itself, so that `(1, 2)` is Python's tuple."
function spellings(parameter::Parameter)
    return String[spelled(parameter.plain[i] isa String ? parameter.values[i] : parameter.plain[i]) for i in eachindex(parameter.plain)]
end

function space_digest(parameters::Vector{Parameter}, restrictions::Vector{String})
    lines = String["$(p.name)=$(join(sort!(spellings(p)), ","))" for p in parameters]
    return digest([sort!(lines); sort(restrictions)])
end

function database_key(site::Site, @nospecialize(parts::Tuple))
    body = is_ka_kernel(site.kernel) ? KA.body(site.kernel, ka_backend(site.platform)) : site.kernel
    restrictions = get(site.options, "restrictions", ())
    rules = String[rule_text(item) for item in (restrictions isa Union{Tuple,AbstractVector} ? restrictions : (restrictions,))]
    haskey(site.options, "workgroupsize") && push!(rules, "workgroupsize=" * rule_text(site.options["workgroupsize"]))
    device = describe(site.platform)
    return content("kernel" => digest([function_identity(body)]), "device" => device["name"], "driver" => device["driver"],
        "problem" => problem_text(parts), "space" => space_digest(site.run.parameters, rules), "objective" => "min time")
end

function rule_text(@nospecialize(rule))::String
    rule isa Union{Tuple,AbstractVector} && return join(String[rule_text(item) for item in as_list(rule)], ",")
    return rule isa Function ? function_identity(rule) : spelled(rule)
end
