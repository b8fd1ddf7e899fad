# Taking a session up again on a new connection, as when an SSH tunnel has dropped.

const RETRY_SECONDS = 0.2
"The id of the core's reply to a session that it no longer has."
const SESSION_ENDED = 2^53 - 1

mutable struct Resumption
    const file::String
    const address::String
    const seconds::Float64
    "The header and the other frames of the last request or reply, which may not have arrived."
    last::Union{Nothing,Tuple{Content,Vector{Bytes}}}
    "The first id of the core's last request."
    served::Int
end

"Dial until the core answers. Throws `Disconnected` once it cannot have kept the session, or has removed its file."
function resume!(link)
    resumption = link.resumption
    resumption === nothing && throw(Disconnected())
    deadline = time() + resumption.seconds
    while link.resumption !== nothing && time() < deadline && isfile(resumption.file)
        close(link.socket)
        try
            return connected(() -> repeat_last!(link, resumption, deadline))
        catch error
            error isa Disconnected || rethrow()
            sleep(RETRY_SECONDS)
        end
    end
    close(link)
    throw(Disconnected())
end

function repeat_last!(link, resumption::Resumption, deadline::Float64)
    socket = link.socket = dial(resumption.address)
    header, body = resumption.last
    write_message(link, merge(header, content("id" => (link.sent += 1), "repeats" => header["id"])), body)
    # Another core at this address stays silent. Ours sends at least an empty frame each second.
    timer = Timer(_ -> close(socket), max(0.0, deadline - time()))
    try
        return eof(socket) ? throw(Disconnected()) : nothing
    finally
        close(timer)
    end
end

"False for a request that the core repeats, and that has been served."
function is_new!(resumption::Resumption, message)
    message.reply_to === nothing || return true
    message.id > resumption.served || return false
    resumption.served = message.id
    return true
end
