# One session with the core: signed, numbered messages over a socket.

const VERSION = 1
const GREETING_SECONDS = 30.0

"The core closed the connection."
struct Disconnected <: Exception end

struct Message
    type::String
    "The one that it first had, if it is repeated."
    id::Int
    reply_to::Union{Nothing,Int}
    content::Content
end

mutable struct Link
    socket::IO
    const signer::Signer
    const folder::Union{Nothing,String}
    session::String
    sent::Int
    received::Int
    resumption::Union{Nothing,Resumption}
end

Link(@nospecialize(socket::IO), key::String, folder) = Link(socket, Signer(key), folder, "", 0, 0, nothing)

"Join the core that wrote a connection file. Over TCP, a broken connection is taken up again for `resume_within` seconds."
function connect(file::String; resume_within::Float64=0.0)
    settings = TOML.tryparsefile(file)
    settings isa Content || throw(ProtocolError("$file is not a connection file"))
    folder = field(settings, "folder", String, "")
    key, address = field(settings, "key", String), field(settings, "address", String)
    seconds = startswith(address, "tcp://") ? resume_within : 0.0
    link = greet(Link(dial(address), key, isdir(folder) ? folder : nothing), seconds)
    seconds > 0 && (link.resumption = Resumption(file, address, seconds, nothing, 0))
    return link
end

function greet(link::Link, resume_within::Float64=0.0)
    # The core gives no answer at all to a wrong key.
    deadline = Timer(_ -> close(link), GREETING_SECONDS)
    try
        nonce = bytes2hex(rand(RandomDevice(), UInt8, 16))
        hello = send(link, "hello", content("versions" => Any[VERSION], "nonce" => nonce, "shared_memory" => link.folder !== nothing,
            "resume_within" => resume_within))
        while (reply = receive(link)).reply_to != hello
        end
        reply.type == "result" || throw(ProtocolError(field(reply.content, "message", String)))
        field(reply.content, "nonce", String, nonce) == nonce || throw(ProtocolError("the reply to hello is a replay"))
        return link
    catch
        close(link)
        rethrow()
    finally
        close(deadline)
    end
end

Base.close(link::Link) = (link.resumption = nothing; close(link.socket))

"Send one message and return its id."
function send(link::Link, type::String, fields::Content, reply_to::Union{Nothing,Int}=nothing, from_core::Bool=false)
    carrier = Carrier(Bytes[], link.folder, link.session, false)
    packed = pack(fields, Base.Fix1(lower, carrier))
    header = content("version" => VERSION, "type" => type, "id" => (link.sent += 1), "session" => link.session)
    reply_to === nothing || (header["reply_to"] = reply_to)
    from_core && (header["from"] = "core")
    id, body = link.sent, pushfirst!(carrier.frames, packed)
    link.resumption === nothing || type == "cancel" || (link.resumption.last = (header, body))
    try
        write_message(link, header, body)
    catch error
        error isa Disconnected ? resume!(link) : rethrow()
    end
    return id
end

"For precompilation and tests, which play the core's part."
send_as_core(link::Link, type::String, fields::Content, reply_to=nothing) = send(link, type, fields, reply_to, true)

function write_message(link::Link, header::Content, body::Vector{Bytes})
    frames = append!(Bytes[pack(header)], body)
    pushfirst!(frames, signature(link.signer, frames))
    return connected(() -> disable_sigint(() -> write_frames(link.socket, frames)))
end

"Wait for the next message. Ctrl-C ends the wait, but never leaves half a message unread."
function receive(link::Link)
    while true
        frames = try
            connected(() -> eof(link.socket) ? throw(Disconnected()) : disable_sigint(() -> read_frames(link.socket)))
        catch error
            error isa Disconnected ? resume!(link) : rethrow()
            continue
        end
        message = open_message(link, frames)
        message !== nothing && (link.resumption === nothing || is_new!(link.resumption, message)) && return message
    end
end

function connected(f)
    try
        return f()
    catch error
        error isa Union{EOFError,Base.IOError} ? throw(Disconnected()) : rethrow()
    end
end

"`nothing` for what is never acted on: a probe, a forgery, a replay, an echo of this side's own, or another session's message."
function open_message(link::Link, frames::Vector{Bytes})
    is_signed(link.signer, frames) || return nothing
    header = as_map(unpack(frames[2]))
    get(header, "from", nothing) == "core" || return nothing
    id, session = field(header, "id", Int), field(header, "session", String)
    id > link.received && (isempty(link.session) || session == link.session) || return nothing
    id == SESSION_ENDED && throw(Disconnected())
    link.received, link.session = id, session
    fields = as_map(unpack(frames[3], Base.Fix1(lift, Carrier(frames[4:end], link.folder, session, false))))
    return Message(field(header, "type", String), field(header, "repeats", Int, id), field(header, "reply_to", Int, nothing), fields)
end

as_map(@nospecialize(value)) = value isa Content ? value : throw(ProtocolError("a frame holds a $(typeof(value)), not a map"))
