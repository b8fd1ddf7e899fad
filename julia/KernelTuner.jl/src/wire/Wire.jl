"The host's end of the bridge's protocol: ZMTP 3, msgpack and signed messages, on the standard library alone."
module Wire

using Mmap: mmap
using Random: RandomDevice
using SHA: SHA256_CTX, digest!, sha256, update!
using Sockets: Sockets
using TOML: TOML

"The other side broke the protocol."
struct ProtocolError <: Exception
    message::String
end

Base.showerror(io::IO, error::ProtocolError) = print(io, "ProtocolError: ", error.message)

const Bytes = Vector{UInt8}
const Content = Dict{String,Any}

"A `Content`, without compiling a constructor for every combination of types."
function content(@nospecialize(fields::Pair...))
    result = Content()
    for i in 1:nfields(fields)
        pair = getfield(fields, i)
        result[getfield(pair, 1)::String] = getfield(pair, 2)
    end
    return result
end

"A field that the peer must give as a `T`. With a `default`, it may also be missing or nil."
function field(fields::Content, name::String, ::Type{T}) where {T}
    value = get(fields, name, nothing)
    return value isa T ? value : throw(ProtocolError("the field $name is a $(typeof(value)), not a $T"))
end

function field(fields::Content, name::String, ::Type{T}, default) where {T}
    return get(fields, name, nothing) === nothing ? default : field(fields, name, T)
end

include("msgpack.jl")
include("zmtp.jl")
include("values.jl")
include("arrays.jl")
include("signing.jl")
include("resuming.jl")
include("link.jl")

end
