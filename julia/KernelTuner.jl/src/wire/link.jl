# One session with the core: signed, numbered messages over a socket.

const VERSION = 1

"The core closed the connection."
struct Disconnected <: Exception end

struct Message
    type::String
    id::Int
    reply_to::Union{Nothing,Int}
    content::Content
end

mutable struct Link
    const socket::IO
    const key::Bytes
    const folder::Union{Nothing,String}
    session::String
    sent::Int
    received::Int
end

Link(@nospecialize(socket::IO), key::String, folder) = Link(socket, Bytes(key), folder, "", 0, 0)

"Join the core that wrote a connection file."
function connect(file::String)
    settings = TOML.parsefile(file)
    folder = get(settings, "folder", "")::String
    link = Link(dial(settings["address"]::String), settings["key"]::String, isdir(folder) ? folder : nothing)
    return greet(link)
end

function greet(link::Link)
    send(link, "hello", content("versions" => Any[VERSION], "shared_memory" => link.folder !== nothing))
    reply = receive(link)
    reply.type == "result" || throw(ProtocolError(reply.content["message"]))
    return link
end

Base.close(link::Link) = close(link.socket)

"Send one message and return its id."
function send(link::Link, type::String, fields::Content, reply_to::Union{Nothing,Int}=nothing)
    carrier = Carrier(Bytes[], link.folder, false)
    packed = pack(fields, Base.Fix1(lower, carrier))
    header = content("version" => VERSION, "type" => type, "id" => (link.sent += 1), "session" => link.session)
    reply_to === nothing || (header["reply_to"] = reply_to)
    frames = append!(Bytes[pack(header), packed], carrier.frames)
    pushfirst!(frames, signature(link.key, frames))
    connected(() -> disable_sigint(() -> write_frames(link.socket, frames)))
    return link.sent
end

"Wait for the next message. Ctrl-C ends the wait, but never leaves half a message unread."
function receive(link::Link)
    while true
        frames = connected() do
            eof(link.socket) && throw(Disconnected())
            disable_sigint(() -> read_frames(link.socket))
        end
        is_probe = length(frames) == 1 && isempty(frames[1])
        is_probe || return open_message(link, frames)
    end
end

function connected(f)
    try
        return f()
    catch error
        error isa Union{EOFError,Base.IOError} ? throw(Disconnected()) : rethrow()
    end
end

function open_message(link::Link, frames::Vector{Bytes})
    if length(frames) < 3 || !same_digest(frames[1], signature(link.key, frames[2:end]))
        throw(ProtocolError("a message has the wrong signature"))
    end
    header = unpack(frames[2])::Content
    id, session = header["id"]::Int, header["session"]::String
    if id <= link.received || !(isempty(link.session) || session == link.session)
        throw(ProtocolError("message $id is a repeat, or belongs to another session"))
    end
    link.received, link.session = id, session
    fields = unpack(frames[3], Base.Fix1(lift, Carrier(frames[4:end], link.folder, false)))
    return Message(header["type"], id, get(header, "reply_to", nothing), fields)
end

"HMAC-SHA256 (RFC 2104) over each frame's length and bytes. SHA's own `HMAC_CTX` is not type-stable."
function signature(key::Bytes, frames::Vector{Bytes})
    block = copyto!(zeros(UInt8, 64), length(key) > 64 ? sha256(key) : key)
    inner = SHA256_CTX()
    update!(inner, block .⊻ 0x36)
    for frame in frames
        update!(inner, UInt8[(length(frame) >> shift) % UInt8 for shift in 56:-8:0])
        update!(inner, frame)
    end
    return sha256(append!(block .⊻ 0x5c, digest!(inner)))
end

"Takes the same time wherever the two differ."
same_digest(a::Bytes, b::Bytes) = length(a) == length(b) && reduce(|, a .⊻ b) == 0
