# What a kernel's methods say about its formal arguments.

"One formal argument. `names` holds its own name and that of its `Val` or `Type` variable, where it has them."
struct Slot
    names::Vector{String}
    type::Any
    optional::Bool
end

is_val(slot::Slot) = slot.type <: Val

"""
`body` holds the methods. KernelAbstractions gives each of them one `hidden` leading argument. `rest` is
the type of the arguments after the slots, if the kernel is `variadic`.
"""
struct Signature
    name::String
    body::Any
    hidden::Int
    slots::Vector{Slot}
    variadic::Bool
    rest::Any
end

formal_types(method::Method, hidden::Int) = Any[Base.unwrap_unionall(method.sig).parameters[2+hidden:end]...]
arity(method::Method, hidden::Int) = method.nargs - 1 - hidden - method.isva

"The longest method that takes these arguments. A GPU converts arguments, so there `types` is left empty."
function signature_of(name::String, @nospecialize(body), hidden::Int, types::Vector{Any})
    every = Method[methods(body)...]
    fitting = filter(method -> accepts(method, hidden, types), every)
    candidates = isempty(fitting) ? every : fitting
    longest = candidates[argmax([arity(method, hidden) for method in candidates])]
    required = minimum(arity(method, hidden) for method in candidates)
    slots = [slot_at(longest, hidden, i, i > required) for i in 1:arity(longest, hidden)]
    # Methods such as f(x, ::Val{1}) and f(x, ::Val{N}) share a slot that only one of them names.
    for method in candidates, i in 1:(arity(method, hidden) == length(slots) ? length(slots) : 0)
        other = slot_at(method, hidden, i, false)
        slots[i] = Slot(union(slots[i].names, other.names), typejoin(slots[i].type, other.type), slots[i].optional)
    end
    rest = longest.isva ? Base.rewrap_unionall(Base.unwrapva(formal_types(longest, hidden)[end]), longest.sig) : Any
    return Signature(name, body, hidden, slots, longest.isva, rest)
end

function accepts(method::Method, hidden::Int, types::Vector{Any})
    formal = formal_types(method, hidden)
    count = arity(method, hidden)
    (count >= length(types) || method.isva) || return false
    return all(i -> types[i] <: Base.rewrap_unionall(formal[i], method.sig), 1:min(count, length(types)))
end

function slot_at(method::Method, hidden::Int, i::Int, optional::Bool)
    formal = formal_types(method, hidden)[i]
    names = [string(Base.method_argnames(method)[1+hidden+i])]
    inner = Base.unwrap_unionall(formal)
    if inner isa DataType && inner.name.name in (:Val, :Type) && formal === inner && inner.parameters[1] isa TypeVar
        push!(names, string(inner.parameters[1].name))
    end
    return Slot(filter!(Base.isidentifier, names), Base.rewrap_unionall(formal, method.sig), optional)
end

function Base.show(io::IO, signature::Signature)
    spelt = map(signature.slots) do slot
        text = is_val(slot) && !isempty(slot.names) ? "::Val{$(slot.names[end])}" :
               join(slot.names, "/") * (slot.type === Any && !isempty(slot.names) ? "" : "::$(slot.type)")
        slot.optional ? text * " = …" : text
    end
    return print(io, signature.name, "(", join(signature.variadic ? [spelt; "…"] : spelt, ", "), ")")
end

"""
The default of the slot that follows `given`. Julia keeps it only as code, in the shorter method that
calls the longer one, so that code is run up to the call.
"""
function default_after(signature::Signature, given::Vector{Any})
    inputs = Any[signature.body; fill(nothing, signature.hidden); given]
    shorter = filter(method -> method.nargs == length(inputs), Method[methods(signature.body)...])
    results = Any[]
    value(x) = x isa Core.SSAValue ? results[x.id] : x isa Core.SlotNumber ? inputs[x.id] :
               x isa GlobalRef ? getglobal(x.mod, x.name) : x isa QuoteNode ? x.value : x
    for statement in (length(shorter) == 1 ? Base.uncompressed_ir(shorter[1]).code : Any[])
        if Meta.isexpr(statement, :call)
            call = Any[value(x) for x in statement.args]
            call[1] === signature.body && length(call) > length(inputs) && return call[length(inputs)+1]
            (call[1] === signature.body || any(x -> x isa Expr, call)) && break
            push!(results, call[1](call[2:end]...))
        elseif statement isa Union{Expr,Core.GotoNode,Core.GotoIfNot}
            break
        else
            push!(results, value(statement))
        end
    end
    throw(ProblemError("Argument $(length(given) + 1) of $signature has no parameter, though a later one has, " *
                       "and its default cannot be read. Give it a parameter with one value."))
end
