"The host's end of the bridge's protocol: ZMTP 3, msgpack and signed messages, on the standard library alone."
module Wire

using Mmap: mmap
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

include("msgpack.jl")
include("zmtp.jl")
include("values.jl")
include("link.jl")

end
