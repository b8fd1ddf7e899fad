# The values that msgpack lacks. Each travels as a map whose key `$` names its kind.

const SHARED_FROM_BYTES = 32 << 10

const DTYPES = Dict{String,DataType}(
    "bool" => Bool,
    "int8" => Int8, "int16" => Int16, "int32" => Int32, "int64" => Int64,
    "uint8" => UInt8, "uint16" => UInt16, "uint32" => UInt32, "uint64" => UInt64,
    "float16" => Float16, "float32" => Float32, "float64" => Float64,
    "complex64" => ComplexF32, "complex128" => ComplexF64,
)
const DTYPE_NAMES = IdDict{Any,String}(type => name for (name, type) in DTYPES)

"An array that travels with its type and shape. A bare `Vector` travels as a list."
struct Tensor
    array::Array
    dtype::Any
end

Tensor(@nospecialize(array::Array)) = Tensor(array, DTYPE_NAMES[eltype(array)])

"A value that stays in Julia, or that only another Julia can read from its `payload`."
struct HostValue
    index::Int
    label::String
    shape::Union{Nothing,Vector{Any}}
    dtype::String
    payload::Union{Nothing,Bytes}
end

"An array that a device holds."
struct BufferId
    id::Int
end

"""
Moves the bytes of one message's arrays: as frames, as files in a shared `folder`, or, when Python
is `embedded` in this process, as addresses.
"""
struct Carrier
    frames::Vector{Bytes}
    folder::Union{Nothing,String}
    embedded::Bool
end

tagged(kind::String, @nospecialize(fields::Pair...)) = (c = content(fields...); c["\$"] = kind; c)

"A `Content`, without compiling a constructor for every combination of types."
function content(@nospecialize(fields::Pair...))
    result = Content()
    for i in 1:nfields(fields)
        field = getfield(fields, i)
        result[getfield(field, 1)::String] = getfield(field, 2)
    end
    return result
end

function lower(carrier::Carrier, @nospecialize(value))
    if value isa Tensor
        fields = tagged("array", "dtype" => value.dtype, "shape" => size(value.array), "order" => "F")
        return put!(fields, carrier, value.array)
    elseif value isa HostValue
        payload = value.payload === nothing ? nothing : Tensor(value.payload)
        return tagged("host", "index" => value.index, "label" => value.label, "shape" => value.shape,
            "dtype" => value.dtype, "payload" => payload)
    elseif value isa BufferId
        return tagged("buffer", "id" => value.id)
    elseif haskey(DTYPE_NAMES, typeof(value))
        return tagged("scalar", "dtype" => DTYPE_NAMES[typeof(value)], "data" => collect(reinterpret(UInt8, [value])))
    end
    return refuse(value)
end

function put!(fields::Content, carrier::Carrier, @nospecialize(array::Array))
    GC.@preserve array begin
        bytes = unsafe_wrap(Bytes, Ptr{UInt8}(pointer(array)), sizeof(array)::Int)
        if carrier.embedded
            fields["address"], fields["bytes"] = UInt64(pointer(bytes)), length(bytes)
        elseif carrier.folder === nothing || length(bytes) < SHARED_FROM_BYTES
            fields["frame"] = length(push!(carrier.frames, copy(bytes))) - 1
        else
            path = tempname(carrier.folder; cleanup=false) * ".array"
            write(path, bytes)
            fields["file"] = basename(path)
        end
    end
    return fields
end

function lift(carrier::Carrier, fields::Content)
    kind = get(fields, "\$", nothing)
    kind === nothing && return fields
    kind == "array" && return Tensor(lift_array(carrier, fields), fields["dtype"])
    kind == "buffer" && return BufferId(fields["id"])
    kind == "scalar" && return from_bytes(element_type(fields["dtype"]), (), fields["data"])[]
    if kind == "host"
        payload = fields["payload"] === nothing ? nothing : fields["payload"].array
        return HostValue(fields["index"], fields["label"], fields["shape"], fields["dtype"], payload)
    end
    throw(ProtocolError("there is no kind of value called $(repr(kind))"))
end

"The shape is kept in either memory order, so NumPy's `x[i, j]` is `x[i+1, j+1]`."
function lift_array(carrier::Carrier, fields::Content)
    shape = Dims(fields["shape"])
    by_rows = fields["order"] == "C" && length(shape) > 1
    array = fetch_array(carrier, fields, element_type(fields["dtype"]), by_rows ? reverse(shape) : shape)
    return by_rows ? permutedims(array, length(shape):-1:1) : array
end

function fetch_array(carrier::Carrier, fields::Content, @nospecialize(T::Type), @nospecialize(shape::Dims))
    if haskey(fields, "address") && carrier.embedded
        return unsafe_wrap(Array, Ptr{T}(UInt(fields["address"])), shape)
    elseif haskey(fields, "file") && carrier.folder !== nothing
        name = fields["file"]::String
        if basename(name) != name || !endswith(name, ".array")
            throw(ProtocolError("$(repr(name)) is not an array file of the shared folder"))
        end
        path = joinpath(carrier.folder, name)
        check_size(T, shape, filesize(path))
        array = open(io -> mmap(io, Array{T,length(shape)}, shape; grow=false), path)
        rm(path)
        return array
    end
    frame = get(fields, "frame", nothing)
    if !(frame isa Int && 0 <= frame < length(carrier.frames))
        throw(ProtocolError("an array names frame $(repr(frame)) of $(length(carrier.frames))"))
    end
    return from_bytes(T, shape, carrier.frames[frame+1])
end

function from_bytes(@nospecialize(T::Type), @nospecialize(shape::Dims), bytes::Bytes)
    check_size(T, shape, length(bytes))
    array = Array{T}(undef, shape)
    GC.@preserve array bytes unsafe_copyto!(Ptr{UInt8}(pointer(array))::Ptr{UInt8}, pointer(bytes), length(bytes))
    return array
end

function check_size(@nospecialize(T::Type), @nospecialize(shape::Dims), bytes::Int)
    all(>=(0), shape) && prod(Float64, shape; init=1.0) * sizeof(T) == bytes && return nothing
    throw(ProtocolError("an array of $T with shape $shape cannot be made of $bytes bytes"))
end

"A struct is a `NamedTuple`, which Julia lays out as C does."
function element_type(@nospecialize(dtype))
    dtype isa Vector || return get(() -> throw(ProtocolError("there is no dtype $(repr(dtype))")), DTYPES, dtype)
    types = [foldr((n, T) -> NTuple{n,T}, shape; init=element_type(base)) for (_, base, shape) in dtype]
    return NamedTuple{Tuple(Symbol(field[1]) for field in dtype),Tuple{types...}}
end
