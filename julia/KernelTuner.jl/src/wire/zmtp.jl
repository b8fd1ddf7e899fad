# A DEALER socket of ZMTP 3.0 (rfc.zeromq.org/spec/23) with one peer and the NULL mechanism.

const MORE, LONG, COMMAND = 0x01, 0x02, 0x04
const MAX_FRAME_BYTES = 1 << 30
const MAX_FRAMES = 1024

"Connect to `tcp://host:port` or `ipc://path`, and shake hands."
function dial(address::String)
    tcp = match(r"^tcp://(.+):(\d{1,5})$", address)
    if tcp !== nothing
        socket = Sockets.connect(String(tcp[1]), parse(Int, tcp[2]))
        Sockets.nagle(socket, false)
    elseif startswith(address, "ipc://")
        socket = Sockets.connect(address[7:end])
    else
        throw(ProtocolError("the address $(repr(address)) starts with neither tcp:// nor ipc://"))
    end
    connected(() -> shake_hands(socket))
    return socket
end

function shake_hands(@nospecialize(socket::IO))
    greeting = zeros(UInt8, 64)
    greeting[1], greeting[10], greeting[11] = 0xff, 0x7f, 3
    copyto!(greeting, 13, b"NULL")
    write(socket, greeting)
    theirs = read_exactly(socket, 64)
    if theirs[1] != 0xff || theirs[11] < 3 || theirs[13:32] != greeting[13:32]
        throw(ProtocolError("the peer does not speak ZMTP 3 with the NULL mechanism"))
    end
    ready = IOBuffer()
    write_frame(ready, COMMAND, Bytes("\x05READY\x0bSocket-Type\0\0\0\x06DEALER"))
    write(socket, take!(ready))
    flags, body = read_frame(socket)
    if flags & COMMAND == 0 || !startswith(String(body), "\x05READY")
        throw(ProtocolError("the peer refused the ZMTP handshake"))
    end
    return nothing
end

function write_frames(@nospecialize(socket::IO), frames::Vector{Bytes})
    message = IOBuffer(; sizehint=sum(length, frames) + 9 * length(frames))
    for (i, frame) in enumerate(frames)
        write_frame(message, i < length(frames) ? MORE : 0x00, frame)
    end
    write(socket, take!(message))
    return nothing
end

function write_frame(io::IOBuffer, flags::UInt8, body::Bytes)
    size = length(body)
    size < 256 ? write(io, flags, UInt8(size)) : write(io, flags | LONG, hton(UInt64(size)))
    write(io, body)
    return nothing
end

function read_frames(@nospecialize(socket::IO))
    frames = Bytes[]
    while true
        flags, body = read_frame(socket)
        flags & COMMAND == 0 || continue
        push!(frames, body)
        flags & MORE == 0 && return frames
        length(frames) < MAX_FRAMES || throw(ProtocolError("a message has more than $MAX_FRAMES frames"))
    end
end

function read_frame(@nospecialize(socket::IO))
    flags, first = read_exactly(socket, 2)
    size = UInt64(first)
    if flags & LONG != 0
        for byte in read_exactly(socket, 7)
            size = size << 8 | byte
        end
    end
    size <= MAX_FRAME_BYTES || throw(ProtocolError("a frame claims $size bytes, above the limit of 1 GiB"))
    return flags, read_exactly(socket, Int(size))
end

read_exactly(@nospecialize(socket::IO), size::Int) = size == 0 ? Bytes() : read!(socket, Bytes(undef, size))::Bytes
