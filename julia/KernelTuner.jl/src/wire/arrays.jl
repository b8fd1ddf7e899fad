# How an array's type is spelt on the wire, and how its bytes travel.

const SHARED_FROM_BYTES = 32 << 10
const MAX_AXES = 32
const MAX_STRUCT_BYTES = 1 << 16

const DTYPES = Dict{String,DataType}(
    "bool" => Bool,
    "int8" => Int8, "int16" => Int16, "int32" => Int32, "int64" => Int64,
    "uint8" => UInt8, "uint16" => UInt16, "uint32" => UInt32, "uint64" => UInt64,
    "float16" => Float16, "float32" => Float32, "float64" => Float64,
    "complex64" => ComplexF32, "complex128" => ComplexF64,
)
const DTYPE_NAMES = IdDict{Any,String}(type => name for (name, type) in DTYPES)

"Put the bytes of `array` where the receiver finds them, and say in `fields` where that is."
function place!(fields::Content, carrier::Carrier, @nospecialize(array::Array))
    GC.@preserve array begin
        bytes = unsafe_wrap(Bytes, Ptr{UInt8}(pointer(array))::Ptr{UInt8}, sizeof(array)::Int)
        if carrier.embedded
            fields["address"], fields["bytes"] = UInt64(pointer(bytes)), length(bytes)
        elseif carrier.folder === nothing || length(bytes) < SHARED_FROM_BYTES
            fields["frame"] = length(push!(carrier.frames, copy(bytes))) - 1
        else
            name = fields["file"] = "$(carrier.session)-$(bytes2hex(rand(RandomDevice(), UInt8, 8))).array"
            write(joinpath(carrier.folder, name), bytes)
        end
    end
    return fields
end

"The shape is kept in either memory order, so NumPy's `x[i, j]` is `x[i+1, j+1]`."
function lift_array(carrier::Carrier, fields::Content)
    T, shape = element_type(get(fields, "dtype", nothing)), shape_from(get(fields, "shape", nothing))
    by_rows = field(fields, "order", String, "C") == "C" && length(shape) > 1
    array = fetch_array(carrier, fields, T, by_rows ? reverse(shape) : shape)
    return by_rows ? permutedims(array, length(shape):-1:1) : array
end

function shape_from(@nospecialize(sizes))
    is_list = sizes isa Vector{Any} && length(sizes) <= MAX_AXES && all(size -> size isa Int && size >= 0, sizes)
    # An axis of length 0 must not excuse others whose product overflows.
    is_list && prod(size -> max(1.0, size::Int), sizes; init=1.0) < 2.0^53 && return Dims(sizes)
    throw(ProtocolError("a shape must be a list of up to $MAX_AXES sizes"))
end

function fetch_array(carrier::Carrier, fields::Content, @nospecialize(T::Type), @nospecialize(shape::Dims))
    carrier.embedded && return unsafe_wrap(Array, Ptr{T}(UInt(fields["address"])), shape)
    name = field(fields, "file", String, nothing)
    name === nothing || return map_file(carrier, name, T, shape)
    frame = field(fields, "frame", Int)
    0 <= frame < length(carrier.frames) || throw(ProtocolError("an array names frame $frame of $(length(carrier.frames))"))
    return from_bytes(T, shape, carrier.frames[frame+1])
end

function map_file(carrier::Carrier, name::String, @nospecialize(T::Type), @nospecialize(shape::Dims))
    is_plain = isascii(name) && occursin(r"^[\w.-]{1,200}\.array\z", name)
    if carrier.folder === nothing || !is_plain || !isfile(carrier.folder, name)
        throw(ProtocolError("$(repr(first(name, 80))) is not an array file of the shared folder"))
    end
    path = joinpath(carrier.folder, name)
    check_size(T, shape, filesize(path))
    # Private pages, so that the receiver may write to its array.
    array = open(io -> mmap(io, Array{T,length(shape)}, shape; grow=false, shared=false), path, "r+")
    rm(path)
    return array
end

function from_bytes(@nospecialize(T::Type), @nospecialize(shape::Dims), bytes::Bytes)
    check_size(T, shape, length(bytes))
    array = Array{T}(undef, shape)
    GC.@preserve array bytes unsafe_copyto!(Ptr{UInt8}(pointer(array))::Ptr{UInt8}, pointer(bytes), length(bytes))
    return array
end

function check_size(@nospecialize(T::Type), @nospecialize(shape::Dims), bytes::Int)
    prod(Float64, shape; init=1.0) * sizeof(T) == bytes && return nothing
    throw(ProtocolError("an array of $T with shape $shape cannot be made of $bytes bytes"))
end

"A struct is a `NamedTuple`, which Julia lays out as C does."
function element_type(@nospecialize(dtype))
    dtype isa String && haskey(DTYPES, dtype) && return DTYPES[dtype]
    dtype isa Vector{Any} && !isempty(dtype) || throw(ProtocolError("there is no dtype $(first(repr(dtype), 80))"))
    names, types, bytes = Symbol[], DataType[], 0.0
    for member in dtype
        is_member = member isa Vector{Any} && length(member) == 3 && member[1] isa String && !('\0' in member[1])
        is_member && !(Symbol(member[1]) in names) || throw(ProtocolError("a struct's fields need a name each, a dtype and a shape"))
        base, shape = element_type(member[2]), shape_from(member[3])
        bytes += sizeof(base) * prod(size -> max(1.0, size), shape; init=1.0)
        bytes <= MAX_STRUCT_BYTES || throw(ProtocolError("a struct is larger than $MAX_STRUCT_BYTES bytes"))
        push!(names, Symbol(member[1]))
        push!(types, foldr((n, T) -> NTuple{n,T}, shape; init=base))
    end
    return NamedTuple{Tuple(names),Tuple{types...}}
end
